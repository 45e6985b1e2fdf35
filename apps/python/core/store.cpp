#include "apps/python/core/store.hpp"

#include <cxxabi.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <thread>

#include "apps/python/core/errors.hpp"
#include "apps/python/core/gil.hpp"
#include "plait/error.hpp"

namespace nb = nanobind;

namespace plait::python {
namespace {

using namespace std::chrono_literals;

template <class Work>
void with_gil(Work work) {
  try {
    const PyGILState_STATE gil = PyGILState_Ensure();
    try {
      if (PyErr_Occurred() == nullptr && PyErr_CheckSignals() == 0) work();
    } catch (nb::python_error& error) {
      error.restore();
    } catch (const std::exception& error) {
      PyErr_SetString(PyExc_RuntimeError, error.what());
    }
    const bool raised = PyErr_Occurred() != nullptr;
    PyGILState_Release(gil);
    if (raised) throw Error(ErrorKind::aborted, "the store raised an exception");
  } catch (const abi::__forced_unwind&) {
    park_thread();
  }
}

}  // namespace

ObjectStore::ObjectStore(nb::handle object)
    : object_(object),
      get_waits_(nb::hasattr(object, "check") && nb::hasattr(object, "compare_set")) {
  if (!nb::hasattr(object, "set") || !nb::hasattr(object, "get"))
    refuse_type("store is " + quoted(object) + "; give an object with the methods set and get");
}

void ObjectStore::set(const std::string& key, const std::string& value) {
  with_gil([&] { object_.attr("set")(key, nb::bytes(value.data(), value.size())); });
}

std::optional<std::string> ObjectStore::get(const std::string& key,
                                            std::chrono::milliseconds timeout) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::min<std::chrono::milliseconds>(timeout, 24h * 365);
  for (auto pause = 1ms;; pause = std::min(2 * pause, 32ms)) {
    std::optional<std::string> value = look_up(key);
    if (value || Clock::now() >= deadline) return value;
    std::this_thread::sleep_until(std::min(deadline, Clock::now() + pause));
  }
}

std::optional<std::string> ObjectStore::look_up(const std::string& key) {
  std::optional<std::string> value;
  with_gil([&] {
    if (get_waits_ && !nb::cast<bool>(object_.attr("check")(nb::make_tuple(key)))) return;
    const nb::object found = object_.attr("get")(key);
    if (found.is_none()) return;
    if (PyObject_CheckBuffer(found.ptr()) == 0) {
      refuse_type(std::string("the store's get returned a ") + nb::inst_name(found).c_str() +
                  "; it must return the bytes that were set, or None");
    }
    const nb::bytes bytes(found);
    value.emplace(bytes.c_str(), bytes.size());
  });
  return value;
}

}  // namespace plait::python
