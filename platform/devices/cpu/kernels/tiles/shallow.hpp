#pragma once

// Batches of fp32 products with so little depth that packing would cost more than they do. A batch
// is one call.

#include <array>
#include <cstdint>
#include <span>

#include "platform/devices/cpu/tile_kernels.hpp"

namespace plait {

/// From one product to the next, in elements: of the output, the left and the right operand.
using BatchStrides = std::array<std::int64_t, 3>;

struct ShallowLoops {
  /// For what `has_shallow_bands`. It overwrites the output.
  void (*bands)(const TileCall& call, std::int64_t count, const BatchStrides& strides);
  /// For what `is_interleaved`.
  void (*interleaved)(const TileCall& call, std::int64_t count, bool adds);
};

/// Whether a band of the right operand's columns fits the registers, as in Winograd's transforms.
bool has_shallow_bands(const TileCall& call);
/// Whether each product has one column, and its elements lie beside those of the next, as the
/// channels of a depthwise convolution do.
bool is_interleaved(const TileCall& call, const BatchStrides& strides);

/// Those of every instruction set that this CPU can run, the best first.
std::span<const ShallowLoops> shallow_loops();

}  // namespace plait
