#include "apps/python/core/numbers.hpp"

#include <nanobind/stl/string.h>

namespace nb = nanobind;

namespace plait::python {
namespace {

nb::module_ numbers_module() { return nb::module_::import_("plait._numbers"); }

}  // namespace

bool is_value(nb::handle object) {
  if (is_python_value(object)) return true;
  // Arrays are sequences, so they cost no more than this.
  return PySequence_Check(object.ptr()) == 0 && PyObject_CheckBuffer(object.ptr()) != 0 &&
         nb::cast<bool>(numbers_module().attr("is_number")(object));
}

nb::object array_of_value(nb::handle value, const Array* model) {
  const nb::object convert = numbers_module().attr("array_of");
  return model != nullptr ? convert(value, model->element.name()) : convert(value);
}

nb::object call_on_values(nb::handle communicator, const char* name, nb::handle value,
                          nb::handle out, const std::string& op, int root, nb::handle timeout,
                          bool blocking) {
  static_cast<void>(Element().op(op));
  return numbers_module().attr("call")(communicator, name, value, out, op, root, timeout, blocking);
}

}  // namespace plait::python
