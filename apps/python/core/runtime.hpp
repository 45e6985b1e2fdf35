#pragma once

#include <nanobind/nanobind.h>

#include "plait/runtime.hpp"

namespace plait::python {

/// The one runtime of this process, which all of the package shares. It starts at the first call,
/// and again in a forked child. The caller holds the GIL.
const Runtime& process_runtime();

void bind_runtime(nanobind::module_& module);

}  // namespace plait::python
