// A core makes one m by n tile of the result, in steps of k. Where there are fewer such tiles than
// cores, K is split too, and the partial sums are added.

#include <fmt/format.h>

#include "components/tiling_service/tilings.hpp"

namespace plait {
namespace {

using ir::divide_up;
using ir::Space;

struct Cube {
  std::int64_t m;
  std::int64_t k;
  std::int64_t n;
};

constexpr std::int64_t sum_bytes = 4;
/// Whole register blocks, on any instruction set.
constexpr Cube steps{.m = 12, .k = 16, .n = 64};
/// A smaller tile spends too much of its time on packing.
constexpr std::int64_t least_side = 64;
/// Fewer multiply-adds are not worth handing to another core.
constexpr double least_work = 1 << 19;
constexpr std::int64_t most_wished_splits = 16;

/// A strip of the right operand stays in L1, while the left one streams from L2.
Cube largest_for_host(const Cube& whole, bool right_is_transposed, const ChipProfile& profile) {
  const std::int64_t k = std::max(profile.l1_cache_bytes / 128, steps.k);
  const std::int64_t m = std::max(profile.l2_cache_bytes / (k * sum_bytes), least_side);
  // One sum is made in one pass along both operands, with nothing packed.
  if (whole.m == 1 && whole.n == 1) return {1, 32 * k, 1};
  // Up to 8 rows pack nothing, and read whole columns as one stream.
  if (whole.m <= 8 && right_is_transposed) return {m, 32 * k, least_side};
  // With few rows, reading the right operand is most of the work, and goes best along its memory.
  if (whole.m <= least_side && right_is_transposed) return {m, 2 * k, std::max(m / 8, least_side)};
  // It is used once, so little of it need be packed at a time, which then stays in the cache.
  if (whole.m <= least_side && 8 * whole.n > m) return {m, std::max(k / 3, steps.k), 2 * m};
  return {m, 8 * whole.n <= m ? 2 * k : k, 2 * m};
}

Cube largest_for_chip(const Cube& whole, DataType type, const ChipProfile& profile) {
  const std::int64_t m = 128;
  const std::int64_t n =
      std::clamp<std::int64_t>(profile.bytes_in(Space::l0c) / sum_bytes / m, 1, 256);
  const auto element = static_cast<std::int64_t>(size_of(type));
  return {m,
          std::min(profile.bytes_in(Space::l0a) / std::clamp<std::int64_t>(whole.m, 1, m),
                   profile.bytes_in(Space::l0b) / std::clamp<std::int64_t>(whole.n, 1, n)) /
              element,
          n};
}

/// Cuts the longer side once more, until the tiles go evenly round the cores or would be too small.
void spread(Cube& tile, const Cube& whole, std::int64_t batch, std::int64_t cores) {
  while (true) {
    const std::int64_t tiles = batch * divide_up(whole.m, tile.m) * divide_up(whole.n, tile.n);
    if (tiles % cores == 0 || tiles >= 4 * cores ||
        static_cast<double>(tile.m * tile.n) * static_cast<double>(whole.k) < 2 * least_work)
      return;
    const bool cuts_n = tile.n >= tile.m;
    std::int64_t& side = cuts_n ? tile.n : tile.m;
    const std::int64_t extent = cuts_n ? whole.n : whole.m;
    const std::int64_t shorter = even_chunk(extent, side - 1, cuts_n ? steps.n : steps.m);
    if (shorter < least_side) return;
    side = shorter;
  }
}

/// Small matrices share a tile, so that a core gets enough to do at a time.
std::int64_t matrices_per_tile(const Cube& tile, const Cube& whole, std::int64_t batch,
                               std::int64_t cores) {
  constexpr std::int64_t least_elements = 16384;
  if (tile.m < whole.m || tile.k < whole.k || tile.n < whole.n) return 1;
  const std::int64_t elements = (tile.m * tile.k) + (tile.k * tile.n) + (tile.m * tile.n);
  return std::max<std::int64_t>(std::min(least_elements / elements, divide_up(batch, cores)), 1);
}

std::int64_t choose_splits(const TilingQuestion& question, const Cube& tile, const Cube& whole,
                           std::int64_t tiles, std::int64_t cores) {
  const std::int64_t k_steps = std::max<std::int64_t>(divide_up(whole.k, tile.k), 1);
  if (question.split_k) return *question.split_k ? std::min(k_steps, most_wished_splits) : 0;
  const double work = static_cast<double>(tile.m * tile.n) * static_cast<double>(whole.k);
  const auto splits = static_cast<std::int64_t>(
      std::min(work / least_work,
               static_cast<double>(std::min(k_steps, cores / std::max<std::int64_t>(tiles, 1)))));
  return splits > 1 ? splits : 0;
}

}  // namespace

Tiling tile_matmul(const TilingQuestion& question, const ChipProfile& profile) {
  const Shape& left = question.shapes[0];
  const Shape& right = question.shapes[1];
  if (left.size() < 2 || right.size() < 2 || left.back() != right.end()[-2])
    ir::refuse(fmt::format("a matmul of {} and {} needs matrices whose inner extents agree",
                           ir::describe(left), ir::describe(right)));
  const Cube whole{left.end()[-2], left.back(), right.back()};
  Shape result = ir::broadcast({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2});
  ir::check_shape(result, INT64_MAX);
  const std::int64_t batch = ir::volume_of(result);
  ir::check_shape({batch, whole.m, whole.n}, INT64_MAX);

  Cube tile{};
  if (question.tile.empty()) {
    const Cube most = profile.is_host()
                          ? largest_for_host(whole, question.right_is_transposed, profile)
                          : largest_for_chip(whole, question.type, profile);
    if (most.k < 1) ir::refuse("the buffers L0A and L0B are too small for one step of a matmul");
    tile = {even_chunk(whole.m, most.m, profile.is_host() ? steps.m : 16),
            even_chunk(whole.k, most.k, steps.k),
            even_chunk(whole.n, most.n, profile.is_host() ? steps.n : 32)};
    spread(tile, whole, batch, profile.cube_cores);
  } else {
    const auto clip = [](std::int64_t wish, std::int64_t extent) {
      return std::max<std::int64_t>(std::min(wish, extent), 1);
    };
    tile = {clip(question.tile[0], whole.m), clip(question.tile[1], whole.k),
            clip(question.tile[2], whole.n)};
  }
  const std::int64_t matrices = profile.is_host() && question.tile.empty()
                                    ? matrices_per_tile(tile, whole, batch, profile.cube_cores)
                                    : 1;
  const std::int64_t tiles =
      divide_up(batch, matrices) * divide_up(whole.m, tile.m) * divide_up(whole.n, tile.n);
  const std::int64_t splits = choose_splits(question, tile, whole, tiles, profile.cube_cores);
  const std::int64_t cores =
      std::min<std::int64_t>(profile.cube_cores, std::min<std::int64_t>(tiles, INT32_MAX) *
                                                     std::max<std::int64_t>(splits, 1));
  return {.shape = {batch, whole.m, whole.k, whole.n},
          .tile = {matrices, tile.m, tile.k, tile.n},
          .inputs = question.shapes,
          .splits = splits,
          .cores = static_cast<int>(cores),
          .record = {batch, whole.m, whole.k, whole.n, tile.m, tile.k, tile.n, splits}};
}

}  // namespace plait
