#pragma once

#include "platform/devices/cpu/kernels/tiles/vector_loops.hpp"

namespace plait {

/// What the kernels of `TileKernels::fold` do. Long rows are summed pairwise, so the error grows
/// with the logarithm of their length.
void fold_tile(const VectorLoops& loops, Elementwise function, const TileCall& call);

}  // namespace plait
