#pragma once

#include <nanobind/nanobind.h>

namespace plait::python {

/// Adds dispatch and combine to `plait.Communicator`, and as functions for `plait.torch`.
void bind_experts(nanobind::module_& module);

}  // namespace plait::python
