#include "apps/python/core/packing.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <type_traits>
#include <utility>

namespace plait::python {
namespace {

constexpr std::int64_t bytes_in_a_step = std::int64_t{4} << 20U;
/// A transposed array is copied in tiles. Its columns often share a set of the first cache, which
/// has 8 lines.
constexpr std::int64_t tile_rows = 64;
constexpr std::int64_t tile_columns = 8;

/// Rows of elements, with their distances in bytes.
struct Grid {
  std::byte* first;
  std::int64_t row_stride;
  std::int64_t column_stride;

  [[nodiscard]] bool is_transposed() const {
    return std::abs(row_stride) < std::abs(column_stride);
  }
};

/// If `bytes` is a constant, each element is one load and one store.
void copy_tiles(Grid from, Grid to, std::int64_t rows, std::int64_t columns, auto bytes) {
  const std::int64_t width =
      rows > 1 && (from.is_transposed() || to.is_transposed()) ? tile_columns : columns;
  for (std::int64_t left = 0; left < columns; left += width) {
    const std::int64_t right = std::min(left + width, columns);
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t column = left; column < right; ++column) {
        std::memcpy(to.first + (row * to.row_stride) + (column * to.column_stride),
                    from.first + (row * from.row_stride) + (column * from.column_stride), bytes);
      }
    }
  }
}

void copy_grid(Grid from, Grid to, std::int64_t rows, std::int64_t columns, std::int64_t bytes) {
  if (from.column_stride == bytes && to.column_stride == bytes) {
    copy_tiles(from, to, rows, 1, columns * bytes);
    return;
  }
  const auto copy_if = [&]<std::int64_t size>(std::integral_constant<std::int64_t, size> constant) {
    if (bytes == size) copy_tiles(from, to, rows, columns, constant);
    return bytes == size;
  };
  const auto copy_if_any = [&]<std::int64_t... sizes>(
      std::integer_sequence<std::int64_t, sizes...>) {
    return (copy_if(std::integral_constant<std::int64_t, sizes>()) || ...);
  };
  if (!copy_if_any(std::integer_sequence<std::int64_t, 1, 2, 4, 8, 16>()))
    copy_tiles(from, to, rows, columns, bytes);
}

}  // namespace

PackedCopy room_for(std::size_t bytes) {
  constexpr std::size_t huge_page = std::size_t{2} << 20U;
  PackedCopy room = std::make_unique_for_overwrite<std::byte[]>(bytes);
  // Faults on small pages would take longer than the copy. If the hint is refused, they do.
  if (void* start = room.get();
      bytes >= 2 * huge_page && std::align(huge_page, huge_page, start, bytes) != nullptr)
    ::madvise(start, bytes / huge_page * huge_page, MADV_HUGEPAGE);
  return room;
}

PackedCopy room_for(const Array& array) { return room_for(array.count * array.element_bytes()); }

bool may_overlap_itself(const Array& array) {
  std::vector<std::pair<std::int64_t, std::int64_t>> axes;
  for (std::size_t axis = 0; axis < array.byte_strides.size(); ++axis) {
    if (array.shape[axis] > 1)
      axes.emplace_back(std::abs(array.byte_strides[axis]), array.shape[axis]);
  }
  std::ranges::sort(axes);
  auto reach = static_cast<std::int64_t>(array.element_bytes());
  for (const auto& [stride, extent] : axes) {
    if (stride < reach) return true;
    reach += stride * (extent - 1);
  }
  return false;
}

Packing Packing::pack(const Array& from, std::byte* to) {
  return {Way::pack, from, to, from.count};
}

Packing Packing::pack_truths(const Array& from, std::byte* to) {
  return {Way::pack_truths, from, to, from.count};
}

Packing Packing::unpack(std::byte* from, std::size_t count, const Array& to) {
  return {Way::unpack, to, from, count};
}

Packing::Packing(Way way, const Array& array, std::byte* packed, std::size_t count)
    : way_(way),
      array_(static_cast<std::byte*>(array.data)),
      packed_(packed),
      element_bytes_(static_cast<std::int64_t>(array.element_bytes())),
      count_(element_bytes_ == 0 ? 0 : static_cast<std::int64_t>(count)) {
  for (std::size_t axis = array.byte_strides.size(); axis-- > 0;) {
    const Axis next{array.shape[axis], array.byte_strides[axis]};
    if (next.extent == 1) continue;
    if (!axes_.empty() && next.stride == axes_.back().extent * axes_.back().stride) {
      axes_.back().extent *= next.extent;
    } else {
      axes_.push_back(next);
    }
  }
  if (axes_.empty()) axes_.push_back({count_, element_bytes_});
  if (axes_.size() == 1) axes_.push_back({1, 0});
}

bool Packing::operator()() {
  if (done_ == count_) return true;
  const std::int64_t begin = done_;
  const std::int64_t end = std::min(count_, begin + (bytes_in_a_step / element_bytes_) + 1);
  while (done_ < end) done_ += copy_some(end - done_);
  if (way_ == Way::pack_truths) {
    std::transform(packed_ + begin, packed_ + end, packed_ + begin,
                   [](std::byte value) { return std::min(value, std::byte{1}); });
  }
  return done_ == count_;
}

std::int64_t Packing::copy_some(std::int64_t most) {
  const Axis across = axes_[0];
  const Axis down = axes_[1];
  Grid from{array_, down.stride, across.stride};
  Grid to{packed_ + (done_ * element_bytes_), across.extent * element_bytes_, element_bytes_};
  std::int64_t index = done_;
  for (const auto [extent, stride] : axes_) {
    from.first += index % extent * stride;
    index /= extent;
  }
  if (way_ == Way::unpack) std::swap(from, to);

  const std::int64_t columns = std::min(most, across.extent - (done_ % across.extent));
  const std::int64_t rows_left = down.extent - (done_ / across.extent % down.extent);
  const std::int64_t rows =
      columns < across.extent ? 1 : std::min({tile_rows, rows_left, most / columns});
  copy_grid(from, to, rows, columns, element_bytes_);
  return rows * columns;
}

}  // namespace plait::python
