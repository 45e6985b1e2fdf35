#pragma once

#include <pybind11/pybind11.h>

namespace plait::pytorch {

/// What `plait.torch.tune` needs of the library and of DDP's reducer.
void bind_tuning(pybind11::module_& module);

}  // namespace plait::pytorch
