#pragma once

#include "platform/devices/cpu/tile_kernels.hpp"

namespace plait {

/// Some products of matrices of one shape, whose operands have any strides. The output's columns
/// lie side by side.
struct Product {
  TileCall call;
  /// Whether the output gains the product, or becomes it.
  bool adds = false;
  std::int64_t count = 1;
  /// From one product to the next, in elements: of the output, the left and the right operand.
  std::array<std::int64_t, 3> strides{};
};

/// What `multiply` needs to pack operands of up to this shape.
std::int64_t room_for_product(const MatmulKernels& kernels, std::int64_t rows, std::int64_t depth,
                              std::int64_t columns);

/// Packs what is worth it into `room`, which is aligned to 64 bytes.
void multiply(const MatmulKernels& kernels, Product product, std::byte* room);

}  // namespace plait
