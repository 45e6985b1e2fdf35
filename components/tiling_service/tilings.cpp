#include "components/tiling_service/tilings.hpp"

#include <fmt/format.h>

#include "plait/error.hpp"

namespace plait {
namespace {

using Kind = TilingQuestion::Kind;

void check(const TilingQuestion& question, const ChipProfile& profile) {
  if (std::min(profile.vector_cores, profile.cube_cores) < 1)
    ir::refuse("there are no cores to spread tiles over");
  for (const Shape& shape : question.shapes) ir::check_shape(shape, INT64_MAX);
  const std::size_t count = question.shapes.size();
  const bool is_well_formed =
      question.buffers >= 1 &&
      std::ranges::all_of(question.tile, [](std::int64_t extent) { return extent > 0; }) &&
      (question.kind == Kind::matmul
           ? count == 2 && (question.tile.empty() || question.tile.size() == 3)
       : question.kind == Kind::reduction ? count == 1
                                          : count >= 1);
  if (!is_well_formed)
    ir::refuse("a matmul has two shapes, a reduction one, and a tile positive extents");
  if (question.kind == Kind::reduction &&
      (question.axis < 0 || question.axis >= std::ssize(question.shapes[0])))
    ir::refuse(fmt::format("the shape {} has no axis {}", ir::describe(question.shapes[0]),
                           question.axis));
}

Tiling as_wished(TilingQuestion question) {
  question.keeps_axes = true;
  Tiling tiling = aligned(question);
  const Shape wish = ir::padded(question.tile, tiling.shape.size());
  tiling.tile.assign(wish.end() - std::ssize(tiling.shape), wish.end());
  return tiling;
}

Tiling usual_tiling(const TilingQuestion& question, const ChipProfile& profile) {
  check(question, profile);
  if (question.kind != Kind::matmul && !question.tile.empty()) return as_wished(question);
  if (profile.is_gpu()) return tile_for_gpu(question, profile);
  if (question.kind == Kind::matmul) return tile_matmul(question, profile);
  if (question.kind == Kind::reduction) return tile_host_reduction(question, profile);
  return (profile.is_host() ? tile_host_broadcast : tile_reference_broadcast)(question, profile);
}

/// Plait's own differ only for broadcasts.
template <auto tile_broadcast>
Tiling tile_with(const TilingQuestion& question, const ChipProfile& profile,
                 const TilingStrategy::Usual& usual) {
  return question.kind == Kind::broadcast ? tile_broadcast(question, profile) : usual(question);
}

bool fits(const Tiling& tiling, const TilingQuestion& question) {
  const std::size_t axes = tiling.shape.size();
  if (tiling.tile.size() != axes) return false;
  if (question.kind == Kind::matmul)
    return axes == 4 && std::ranges::min(tiling.tile) > 0 && tiling.splits >= 0;
  const auto has_the_axes = [&](const Shape& input) { return input.size() == axes; };
  return tiling.inputs.size() == question.shapes.size() &&
         std::ranges::all_of(tiling.inputs, has_the_axes) &&
         ir::volume_of(tiling.shape) == ir::volume_of(aligned(question).shape);
}

}  // namespace

std::vector<TilingStrategy> builtin_strategies() {
  return {{"host", tile_with<tile_host_broadcast>},
          {"reference", tile_with<tile_reference_broadcast>},
          {"cuda", tile_with<tile_for_gpu>}};
}

std::string_view usual_strategy(const ChipProfile& profile) {
  return profile.is_host() ? "host" : profile.is_gpu() ? "cuda" : "reference";
}

Tiling choose_tiling(const TilingQuestion& question, const ChipProfile& profile,
                     const TilingStrategy& strategy) {
  check(question, profile);
  const auto usual = [&](const TilingQuestion& asked) { return usual_tiling(asked, profile); };
  Tiling tiling = question.tile.empty() ? strategy.tile(question, profile, usual) : usual(question);
  if (!fits(tiling, question)) {
    throw Error(ErrorKind::internal,
                fmt::format("the strategy \"{}\" gives tiles of {} on {} for an input of {}",
                            strategy.name, ir::describe(tiling.tile), ir::describe(tiling.shape),
                            ir::describe(question.shapes[0])));
  }
  if (question.kind == Kind::matmul) return tiling;
  if (question.whole_rows) tiling.tile.back() = tiling.shape.back();
  for (std::size_t axis = 0; axis < tiling.shape.size(); ++axis)
    tiling.tile[axis] = std::max<std::int64_t>(std::min(tiling.tile[axis], tiling.shape[axis]), 1);
  tiling.cores = static_cast<int>(
      std::min<std::int64_t>(profile.vector_cores, ir::count_tiles(tiling.shape, tiling.tile)));
  return tiling;
}

Tiling aligned(const TilingQuestion& question) {
  Shape all;
  for (const Shape& shape : question.shapes) all = ir::broadcast(all, shape);
  ir::check_shape(all, INT64_MAX);
  const auto align = [&](const Shape& shape) {
    Shape full = ir::padded(shape, all.size());
    if (question.keeps_axes) return full;
    Shape kept;
    for (std::size_t axis = 0; axis < all.size(); ++axis) {
      if (all[axis] != 1) kept.push_back(full[axis]);
    }
    return ir::padded(kept, 1);
  };
  Tiling tiling{.shape = align(all), .tile = {}};
  for (const Shape& shape : question.shapes) tiling.inputs.push_back(align(shape));
  return tiling;
}

void merge_axes(Tiling& tiling) {
  for (std::size_t axis = tiling.shape.size(); axis-- > 1;) {
    if (!std::ranges::all_of(tiling.inputs, [&](const Shape& input) {
          return (input[axis] == 1) == (input[axis - 1] == 1);
        }))
      continue;
    const auto merge = [axis](Shape& shape) {
      shape[axis - 1] *= shape[axis];
      shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis));
    };
    merge(tiling.shape);
    std::ranges::for_each(tiling.inputs, merge);
  }
}

// Half of a cache, since the user's buffers stream through it too.
std::int64_t vector_bytes(const ChipProfile& profile) {
  const std::int64_t capacity = profile.bytes_in(ir::Space::ub);
  return profile.is_host() ? std::min(capacity, profile.l2_cache_bytes / 2) : capacity;
}

std::int64_t computed_size(DataType type) { return std::max<std::int64_t>(4, size_of(type)); }

void refuse_small_buffer(const ChipProfile& profile, std::int64_t needed) {
  ir::refuse(
      fmt::format("the buffer is too small: UB needs {} bytes for the least tile, but has {}",
                  needed, vector_bytes(profile)));
}

std::int64_t even_chunk(std::int64_t extent, std::int64_t most, std::int64_t step) {
  if (extent <= most) return std::max<std::int64_t>(extent, 1);
  if (most < step) step = 1;
  return ir::round_up(
      ir::divide_up(extent, ir::divide_up(extent, std::max<std::int64_t>(most / step * step, 1))),
      step);
}

}  // namespace plait
