#pragma once

#include "platform/devices/cpu/tile_kernels.hpp"

namespace plait {

/// The kernels for the best instruction sets of this CPU. They read the `type` of each `Matrix`
/// that is not packed, so it must be set.
const TileKernels& cpu_tile_kernels();

}  // namespace plait
