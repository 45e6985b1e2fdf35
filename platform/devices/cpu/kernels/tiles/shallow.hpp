#pragma once

// Products of so little depth that a band of the right operand fits the registers, as Winograd's
// transforms are. Nothing is packed, and a batch is one call.

#include <array>
#include <cstdint>
#include <span>

#include "platform/devices/cpu/tile_kernels.hpp"

namespace plait {

/// Overwrites `count` results, whose output and operands each lie `strides` elements apart.
using ShallowLoop = void (*)(const TileCall& call, std::int64_t count,
                             const std::array<std::int64_t, 3>& strides);

/// Whether the loops take this product.
bool is_shallow(const TileCall& call);

/// Those of every instruction set that this CPU can run, the best first.
std::span<const ShallowLoop> shallow_loops();

}  // namespace plait
