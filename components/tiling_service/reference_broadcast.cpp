// The tiling that Ascend's broadcast operators use. A tile is a *chunk* of one axis, the *split
// axis*, with all of the axes inside it.

#include "components/tiling_service/tilings.hpp"

namespace plait {
namespace {

constexpr std::int64_t alignment = 32;
constexpr std::int64_t workspace_bytes = 16'777'216;

Shape strides_of(const Shape& shape, std::size_t rank) {
  Shape strides = ir::row_major_strides(shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  return ir::padded(strides, rank, 0);
}

void append_layouts(Tiling& tiling, std::size_t rank) {
  const auto append = [&](const Shape& numbers) {
    tiling.record.insert(tiling.record.end(), numbers.begin(), numbers.end());
  };
  append(ir::padded(tiling.shape, rank));
  append({std::ssize(tiling.inputs), 1});
  for (const Shape& input : tiling.inputs) append(ir::padded(input, rank));
  for (const Shape& input : tiling.inputs) append(strides_of(input, rank));
  append(ir::padded(tiling.shape, rank));
  append(strides_of(tiling.shape, rank));
}

}  // namespace

Tiling tile_reference_broadcast(const TilingQuestion& question, const ChipProfile& profile) {
  Tiling tiling = aligned(question);
  const Shape shape = ir::padded(tiling.shape, 1);
  const std::int64_t buffers = std::max(question.buffers, size_of(question.type) == 2 ? 4 : 3);
  const std::int64_t buffer_bytes = vector_bytes(profile) / buffers / alignment * alignment;
  if (buffer_bytes <= 0) refuse_small_buffer(profile, buffers * alignment);
  const std::int64_t room = buffer_bytes / computed_size(question.type);

  const bool is_empty = ir::volume_of(shape) == 0;
  std::size_t axis = is_empty ? 0 : shape.size() - 1;
  std::int64_t inside = 1;
  for (; axis > 0 && shape[axis] * inside <= room; --axis) inside *= shape[axis];
  const std::int64_t chunk = is_empty ? 0 : std::min(shape[axis], room / inside);
  const std::int64_t chunks = is_empty ? 0 : ir::divide_up(shape[axis], chunk);
  const std::int64_t last_chunk = is_empty ? 0 : shape[axis] - ((chunks - 1) * chunk);
  const std::int64_t tiles = chunks * ir::volume_of(std::span(shape).first(axis));
  const std::int64_t cores = std::min<std::int64_t>(tiles, profile.vector_cores);

  tiling.tile = shape;
  std::fill_n(tiling.tile.begin(), axis, 1);
  tiling.tile[axis] = chunk;
  tiling.tile.resize(tiling.shape.size());
  const std::size_t rank = shape.size() <= 4 ? 4 : 8;
  tiling.key = rank == 4 ? 0 : 1;
  tiling.workspace_bytes = workspace_bytes;
  tiling.record = {static_cast<std::int64_t>(axis + rank - shape.size()),
                   chunk,
                   chunks,
                   last_chunk,
                   cores,
                   tiles,
                   is_empty ? 0 : tiles / cores,
                   is_empty ? 0 : tiles % cores,
                   std::ssize(shape),
                   buffer_bytes};
  append_layouts(tiling, rank);
  return tiling;
}

}  // namespace plait
