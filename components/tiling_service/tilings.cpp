#include "components/tiling_service/tilings.hpp"

#include <fmt/format.h>

#include "interfaces/text.hpp"

namespace plait {
namespace {

using Kind = TilingQuestion::Kind;

constexpr std::array<std::pair<std::string_view, BroadcastStrategy>, 2> strategies{{
    {"host", tile_host_broadcast},
    {"reference", tile_reference_broadcast},
}};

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

}  // namespace

BroadcastStrategy find_strategy(const std::string& name, const ChipProfile& profile) {
  const std::string wanted = !name.empty()       ? lower_case(name)
                             : profile.is_host() ? "host"
                                                 : "reference";
  std::vector<std::string_view> names;
  for (const auto& [known, strategy] : strategies) {
    if (known == wanted) return strategy;
    names.push_back(known);
  }
  ir::refuse(fmt::format("unknown strategy \"{}\"; choose from {}", name, fmt::join(names, ", ")));
}

Tiling choose_tiling(const TilingQuestion& question, const ChipProfile& profile,
                     BroadcastStrategy strategy) {
  check(question, profile);
  if (question.kind == Kind::matmul) return tile_matmul(question, profile);
  Tiling tiling = !question.tile.empty()             ? as_wished(question)
                  : question.kind == Kind::reduction ? tile_host_reduction(question, profile)
                                                     : strategy(question, profile);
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
