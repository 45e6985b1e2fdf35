// `plait._core`.

#include <nanobind/nanobind.h>

#include "apps/python/core/runtime.hpp"

namespace nb = nanobind;

NB_MODULE(_core, module) {
  module.def("runtime", [] { return nb::capsule(&plait::python::process_runtime()); });
}
