#pragma once

// Tile functions that go one element at a time, for any type that has a row of traits.

#include "platform/devices/cpu/tile_kernels.hpp"

namespace plait {

/// Whether `cpu_tile_kernels` knows the type.
bool has_fast_tiles(DataType type);

TileKernel plain_tile_map(Elementwise function);
TileKernel plain_tile_fold(Elementwise function);

}  // namespace plait
