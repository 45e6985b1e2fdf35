#include "components/graph_optimizer/tiles.hpp"

namespace plait {

using namespace ir;

Shape typical(const Sizes& shape) {
  // The whole must stay far from overflow.
  double fixed = 1;
  int named = 0;
  for (const Size& extent : shape) {
    if (extent.is_constant()) fixed *= static_cast<double>(extent.value());
    named += extent.is_constant() ? 0 : 1;
  }
  const std::int64_t large = fixed > 0x1p26 ? 4 : named > 3 ? 16 : 2048;
  Shape numbers;
  for (const Size& extent : shape) numbers.push_back(extent.is_constant() ? extent.value() : large);
  return numbers;
}

Sizes tile_within(const Sizes& shape, const Size& room, bool whole_rows) {
  Sizes tile(shape.size());
  Size inside = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    tile[axis] =
        whole_rows && axis + 1 == shape.size() ? shape[axis] : clamp(room / inside, 1, shape[axis]);
    inside = inside * shape[axis];
  }
  return tile;
}

void for_each_tile(Builder& build, const TileGrid& grid,
                   const std::function<void(const Box&)>& body) {
  Sizes counts;
  Sizes points = grid.is_chosen == 1 ? Sizes() : Sizes{grid.is_chosen};
  for (std::size_t axis = 0; axis < grid.shape.size(); ++axis) {
    const Size& tile = grid.tile[axis];
    counts.push_back(tile == grid.shape[axis] ? 1 : count_steps(grid.extents[axis], tile));
    if (counts.back() != 1) points.push_back(counts.back());
  }
  const auto visit = [&](const Sizes& indices) {
    Box box{{}, grid.tile};
    auto index = indices.begin() + (grid.is_chosen == 1 ? 0 : 1);
    for (std::size_t axis = 0; axis < grid.shape.size(); ++axis) {
      const Size& tile = grid.tile[axis];
      const Size& offset = box.offset.emplace_back(counts[axis] == 1 ? 0 : *index++ * tile);
      const bool is_even =
          grid.shape[axis] % tile == 0 && at_least(grid.shape[axis], grid.extents[axis]);
      box.valid.push_back(
          is_even || (tile == 1 && grid.shape[axis] != 0) ? tile : grid.shape[axis] - offset);
    }
    body(box);
  };
  points.empty() && build.is_in_kernel() ? visit({}) : build.kernel(points, visit);
}

Box part_for(const Box& tile, const Sizes& shape) {
  Box part{Sizes(shape.size()), shape, shape};
  for (std::size_t axis = 0, from = tile.shape.size() - shape.size(); axis < shape.size();
       ++axis, ++from) {
    if (shape[axis] == 1 || shape[axis] == 0) continue;
    part.offset[axis] = tile.offset[from];
    part.shape[axis] = tile.shape[from];
    part.valid[axis] = tile.valid[from];
  }
  return part;
}

TensorId load_tile(Builder& build, TensorId tensor, const Sizes& offset, const Form& form) {
  const TensorId tile = build.tile(form);
  build.append({.kind = Kind::view, .inputs = {tensor}, .outputs = {tile}, .offset = offset});
  return tile;
}

void store_tile(Builder& build, TensorId tile, TensorId tensor, const Sizes& offset) {
  build.append({.kind = Kind::assemble, .inputs = {tile}, .outputs = {tensor}, .offset = offset});
}

}  // namespace plait
