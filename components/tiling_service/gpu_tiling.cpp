// Tiles for a GPU, where a block of threads holds one in its registers.

#include <bit>

#include "components/tiling_service/tilings.hpp"

namespace plait {
namespace {

/// Enough loads in flight for each block, and small enough for many blocks on a multiprocessor.
constexpr std::int64_t usual_block_elements = 4096;
constexpr std::int64_t least_block_elements = 1024;
/// A piece of a user's kernel that is not cut can stay in registers from one operation to the next.
constexpr std::int64_t most_uncut_elements = 32768;
/// Where there are many rows, a tile has several: a transposed operand then uses whole sectors.
constexpr std::int64_t usual_columns = 256;
constexpr std::int64_t warp_elements = 128;

bool stays_uncut(const TilingQuestion& question, std::int64_t elements) {
  return question.is_for_one_core && elements <= most_uncut_elements;
}

std::int64_t power_below(std::int64_t number) {
  return static_cast<std::int64_t>(
      std::bit_floor(static_cast<std::uint64_t>(std::max<std::int64_t>(number, 1))));
}

/// As much of the last axes as fits.
Shape block_box(std::span<const std::int64_t> shape, std::int64_t room) {
  Shape box(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    box[axis] = shape[axis] <= room ? std::max<std::int64_t>(shape[axis], 1) : power_below(room);
    room = box[axis] < shape[axis] ? 1 : std::max<std::int64_t>(room / box[axis], 1);
  }
  return box;
}

Tiling tile_gpu_broadcast(const TilingQuestion& question, const ChipProfile& profile) {
  Tiling tiling = aligned(question);
  if (!question.keeps_axes) merge_axes(tiling);
  const std::int64_t all = ir::volume_of(tiling.shape);
  if (tiling.shape.empty() || stays_uncut(question, all)) {
    tiling.tile = tiling.shape;
    return tiling;
  }
  const std::int64_t room = std::clamp(power_below(all / profile.vector_cores),
                                       least_block_elements, usual_block_elements);
  const std::int64_t row = std::max<std::int64_t>(tiling.shape.back(), 1);
  const std::int64_t most = std::max(usual_columns, power_below(room * row / std::max(all, row)));
  const std::int64_t columns =
      question.whole_rows ? row : even_chunk(row, std::min(most, room), warp_elements);
  tiling.tile = block_box(std::span(tiling.shape).first(tiling.shape.size() - 1),
                          std::max<std::int64_t>(room / columns, 1));
  tiling.tile.push_back(columns);
  return tiling;
}

Tiling tile_gpu_reduction(const TilingQuestion& question) {
  const std::span shape(question.shapes[0]);
  Tiling tiling{.shape = question.shapes[0], .tile = question.shapes[0], .inputs = question.shapes};
  if (stays_uncut(question, ir::volume_of(shape))) return tiling;
  const std::int64_t extent = std::max<std::int64_t>(shape[question.axis], 1);
  const Shape inner = block_box(shape.subspan(question.axis + 1),
                                std::max(usual_block_elements / extent, warp_elements / 2));
  const std::int64_t room = 2 * usual_block_elements / ir::volume_of(inner);
  const std::int64_t chunk = even_chunk(extent, room, inner.empty() ? warp_elements : 1);
  tiling.tile = block_box(shape.first(question.axis), std::max<std::int64_t>(room / 2 / chunk, 1));
  tiling.tile.push_back(chunk);
  tiling.tile.insert(tiling.tile.end(), inner.begin(), inner.end());
  return tiling;
}

/// K is split only on request: a matmul that is long enough to gain from it goes to the library.
Tiling tile_gpu_matmul(TilingQuestion question, const ChipProfile& profile) {
  if (question.shapes[0].size() < 2 || question.shapes[1].size() < 2)
    return tile_matmul(question, profile);  // It refuses.
  const std::int64_t m = question.shapes[0].end()[-2];
  const std::int64_t k = question.shapes[0].back();
  const std::int64_t n = question.shapes[1].back();
  const bool has_matrix_units = is_half(question.type) && m > 1;
  const bool is_small = has_matrix_units
                            ? std::max({m, k, n}) <= 256 && m * n <= most_uncut_elements
                            : std::max({m, k, n}) <= 512 &&
                                  std::max({m * n, m * k, k * n}) <= 2 * usual_block_elements;
  const bool is_wished = !question.tile.empty();
  if (!is_wished) {
    question.tile = question.is_for_one_core && is_small ? Shape{512, 512, 512}
                    : has_matrix_units                   ? Shape{128, 64, 128}
                                                         : Shape{64, 32, 64};
  }
  question.split_k = question.split_k.value_or(false);
  Tiling tiling = tile_matmul(question, profile);
  Shape& tile = tiling.tile;
  // Matrices of a few rows share a block.
  if (!is_wished && tile[1] < 16) {
    const std::int64_t largest = tile[2] * std::max(tile[1], tile[3]);
    tile[0] = std::clamp<std::int64_t>(2 * usual_block_elements / largest, 1,
                                       std::max<std::int64_t>(tiling.shape[0], 1));
  }
  return tiling;
}

}  // namespace

Tiling tile_for_gpu(const TilingQuestion& question, const ChipProfile& profile) {
  if (question.kind == TilingQuestion::Kind::matmul) return tile_gpu_matmul(question, profile);
  return question.kind == TilingQuestion::Kind::reduction ? tile_gpu_reduction(question)
                                                          : tile_gpu_broadcast(question, profile);
}

}  // namespace plait
