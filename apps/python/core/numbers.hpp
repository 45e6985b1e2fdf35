#pragma once

// Numbers and lists in place of arrays. `plait/_numbers.py` does the work.

#include <nanobind/nanobind.h>

#include <string>

#include "apps/python/core/array.hpp"

namespace plait::python {

/// A number, a list or a tuple of Python's.
inline bool is_python_value(nanobind::handle object) {
  constexpr unsigned long flags =
      Py_TPFLAGS_LONG_SUBCLASS | Py_TPFLAGS_LIST_SUBCLASS | Py_TPFLAGS_TUPLE_SUBCLASS;
  return PyType_HasFeature(Py_TYPE(object.ptr()), flags) != 0 ||
         (PyObject_CheckBuffer(object.ptr()) == 0 &&
          (PyFloat_Check(object.ptr()) || PyComplex_Check(object.ptr())));
}

/// The same, or a number of NumPy's.
bool is_value(nanobind::handle object);

/// A NumPy array of a Python value, with `model`'s elements if that is given.
nanobind::object array_of_value(nanobind::handle value, const Array* model);

/// Makes the collective of this name on values, and returns its result or its `plait.Event`.
nanobind::object call_on_values(nanobind::handle communicator, const char* name,
                                nanobind::handle value, nanobind::handle out, const std::string& op,
                                int root, nanobind::handle timeout, bool blocking);

}  // namespace plait::python
