#pragma once

// Cutting a shape into the tiles of a grid.

#include <functional>

#include "interfaces/graph/builder.hpp"

namespace plait {

/// What the tiling service is told: each extent with a name is taken to be large.
Shape typical(const Sizes& shape);

/// The tile of about `room` elements that has as much of the last axes as fits, whatever the names'
/// values are. With `whole_rows` it has all of the last.
Sizes tile_within(const Sizes& shape, const Size& room, bool whole_rows = false);

struct TileGrid {
  Sizes shape;
  Sizes tile;
  /// How much of the shape needs tiles. An axis whose tile is all of it always gets one.
  Sizes extents = shape;
  /// 0 or 1: whether the grid has any point in this run.
  Size is_chosen = 1;
};

/// Appends a kernel with a point for each tile; or inside one, a `parallel`.
void for_each_tile(ir::Builder& build, const TileGrid& grid,
                   const std::function<void(const ir::Box&)>& body);

/// The part of a tensor that a tile meets, where the tensor's shape broadcasts to the tiled one.
ir::Box part_for(const ir::Box& tile, const Sizes& shape);

/// These append one copy, and `load` returns its tile.
ir::TensorId load_tile(ir::Builder& build, ir::TensorId tensor, const Sizes& offset,
                       const ir::Form& form);
void store_tile(ir::Builder& build, ir::TensorId tile, ir::TensorId tensor, const Sizes& offset);

}  // namespace plait
