// Vector tiles for a CPU: as large as the cache holds, unless the cores would then lack work, and
// of even size.

#include "components/tiling_service/tilings.hpp"

namespace plait {
namespace {

/// Less is not worth handing to another core.
constexpr std::int64_t least_elements = 8192;
/// Tiles for each core, so that one which starts late holds nobody up.
constexpr std::int64_t tiles_per_core = 2;
/// Tiles start on cache lines, whatever the type.
constexpr std::int64_t line_elements = 64;

std::int64_t elements_per_tile(const TilingQuestion& question, const ChipProfile& profile,
                               std::int64_t all) {
  const std::int64_t bytes = question.buffers * computed_size(question.type);
  const std::int64_t room = vector_bytes(profile) / bytes;
  if (room < 2) refuse_small_buffer(profile, 2 * bytes);
  const std::int64_t cores = profile.vector_cores;
  if (cores == 1 || all <= least_elements) return room;
  const std::int64_t tiles =
      ir::round_up(std::max(ir::divide_up(all, room), tiles_per_core * cores), cores);
  return std::min(room, std::max(least_elements, ir::divide_up(all, tiles) + line_elements));
}

/// The box of at most `room` elements that has as much of the last axes as fits.
Shape box_of(std::span<const std::int64_t> shape, std::int64_t room) {
  Shape box(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    box[axis] =
        even_chunk(shape[axis], room,
                   axis + 1 == shape.size() && room >= 4 * line_elements ? line_elements : 1);
    room = box[axis] < shape[axis] ? 1 : room / box[axis];
  }
  return box;
}

void fill_record(Tiling& tiling) {
  tiling.record = tiling.shape;
  tiling.record.insert(tiling.record.end(), tiling.tile.begin(), tiling.tile.end());
}

}  // namespace

Tiling tile_host_broadcast(const TilingQuestion& question, const ChipProfile& profile) {
  Tiling tiling = aligned(question);
  if (!question.keeps_axes) merge_axes(tiling);
  tiling.tile =
      box_of(tiling.shape, elements_per_tile(question, profile, ir::volume_of(tiling.shape)));
  fill_record(tiling);
  return tiling;
}

// All of the folded axis if that leaves rows of a decent length, since else a second stage is
// needed.
Tiling tile_host_reduction(const TilingQuestion& question, const ChipProfile& profile) {
  const std::span shape(question.shapes[0]);
  const std::int64_t extent = std::max<std::int64_t>(shape[question.axis], 1);
  std::int64_t room = elements_per_tile(question, profile, ir::volume_of(shape));
  const Shape inner = box_of(shape.subspan(question.axis + 1),
                             std::max(room / extent, std::min(4 * line_elements, room / 2)));
  room /= ir::volume_of(inner);
  const std::int64_t chunk = even_chunk(extent, room);
  Tiling tiling{.shape = question.shapes[0],
                .tile = box_of(shape.first(question.axis), room / chunk),
                .inputs = question.shapes};
  tiling.tile.push_back(chunk);
  tiling.tile.insert(tiling.tile.end(), inner.begin(), inner.end());
  fill_record(tiling);
  return tiling;
}

}  // namespace plait
