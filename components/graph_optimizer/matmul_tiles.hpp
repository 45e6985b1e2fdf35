#pragma once

#include <span>

#include "interfaces/graph/tiling.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait {

/// With its last two entries swapped.
inline Shape swapped_if(bool swaps, Shape shape) {
  if (swaps) std::swap(shape.back(), shape.end()[-2]);
  return shape;
}

/// Appends the tiles of a group that has `matmul` in it. The rest of the group is its epilogue,
/// which `vector_tile` is for.
void expand_matmul(ir::Graph& graph, const std::vector<ir::Usage>& usage,
                   std::span<const ir::Operation> group, const ir::Operation& matmul,
                   const Tiling& cube, const Shape& vector_tile);

}  // namespace plait
