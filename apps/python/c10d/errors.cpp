#include "apps/python/c10d/errors.hpp"

#include <c10/util/Exception.h>
#include <pybind11/pybind11.h>

#include "apps/python/error_kinds.hpp"
#include "apps/python/signals.hpp"

namespace plait::pytorch {

std::exception_ptr for_torch(const Error& error) {
  return std::make_exception_ptr(c10::DistBackendError(
      c10::str("Plait ", python::name_of(error.kind()), " error: ", error.what()), nullptr));
}

bool signal_handler_raised() { return python::signal_handler_raised(); }

std::exception_ptr raised_by_signal_handler() {
  if (!python::is_main_thread() || Py_IsInitialized() == 0) return nullptr;
  const pybind11::gil_scoped_acquire gil;
  return PyErr_Occurred() != nullptr ? std::make_exception_ptr(pybind11::error_already_set())
                                     : nullptr;
}

void raise_in_python(const Error& error) {
  const std::exception_ptr interrupt = raised_by_signal_handler();
  std::rethrow_exception(interrupt ? interrupt : for_torch(error));
}

}  // namespace plait::pytorch
