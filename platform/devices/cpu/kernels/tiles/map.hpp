#pragma once

#include "platform/devices/cpu/kernels/tiles/vector_loops.hpp"

namespace plait {

/// What the kernels of `TileKernels::map` do.
void map_tile(const VectorLoops& loops, Elementwise function, const TileCall& call);

/// The loop for an operator other than `cast`.
TileKernel elementwise_loop(const VectorLoops& loops, Elementwise function, DataType lane);

}  // namespace plait
