#pragma once

#include <algorithm>
#include <cstring>
#include <utility>

#include "platform/devices/cpu/kernels/tiles/matrix.hpp"

namespace plait {

/// Copies from a matrix whose columns lie along memory to one whose rows do, in squares of `side`
/// vectors. Vectors pass by reference, because the way to pass one depends on the caller's target.
template <class T, std::int64_t VectorBytes>
class Transpose {
 public:
  static constexpr std::int64_t side = VectorBytes / sizeof(T);

  /// Both extents are at least `side`. Squares at the edges overlap. It follows only as many of the
  /// input's columns at a time as a CPU prefetches.
  [[gnu::always_inline]] static void run(const TileCall& call) {
    constexpr std::int64_t band = std::max<std::int64_t>(side, 16);
    const auto [rows, columns, depth, to, inputs, prefetcher, ahead] = call;
    const Matrix& from = inputs[0];
    for (std::int64_t first = 0; first < columns; first += band) {
      for (std::int64_t i = 0; i < rows; i += side) {
        const std::int64_t row = std::min(i, rows - side);
        for (std::int64_t j = first; j < std::min(first + band, columns); j += side) {
          const std::int64_t column = std::min(j, columns - side);
          square(to.data + (row * to.row_stride + column) * sizeof(T), to.row_stride * sizeof(T),
                 from.data + (column * from.column_stride + row) * sizeof(T),
                 from.column_stride * sizeof(T), std::make_index_sequence<side>());
        }
      }
    }
  }

 private:
  using Vector [[gnu::vector_size(VectorBytes)]] = T;

  /// AVX2 shuffles quickly only within 16 bytes, so its two halves are squares of their own.
  static constexpr std::size_t span = VectorBytes == 32 ? side / 2 : side;

  /// Alternates the elements of the low or the high halves of each span.
  template <std::size_t Half, std::size_t... I>
  [[gnu::always_inline]] static void zip(Vector& to, const Vector& a, const Vector& b,
                                         std::index_sequence<I...> /*lanes*/) {
    to = __builtin_shufflevector(
        a, b, (I / span * span + Half * span / 2 + I % span / 2 + I % 2 * side)...);
  }

  /// The first or the second span of each.
  template <std::size_t Half, std::size_t... I>
  [[gnu::always_inline]] static void pair_spans(Vector& to, const Vector& a, const Vector& b,
                                                std::index_sequence<I...> /*lanes*/) {
    to = __builtin_shufflevector(a, b, (Half * span + I % span + I / span * side)...);
  }

  /// As many perfect shuffles as an index has bits exchange the row and the column.
  template <std::size_t... I>
  [[gnu::always_inline]] static void square(std::byte* to, std::int64_t to_bytes,
                                            const std::byte* from, std::int64_t from_bytes,
                                            std::index_sequence<I...> lanes) {
    Vector lines[side];
    (std::memcpy(&lines[I], from + I * from_bytes, VectorBytes), ...);
    Vector next[side];
#pragma GCC unroll 4
    for (std::size_t bit = 1; bit < span; bit *= 2) {
      (zip<I % 2>(next[I], lines[I / span * span + I % span / 2],
                  lines[I / span * span + I % span / 2 + span / 2], lanes),
       ...);
      ((lines[I] = next[I]), ...);
    }
    if constexpr (span < side)
      (pair_spans<I / span>(lines[I], next[I % span], next[I % span + span], lanes), ...);
    (std::memcpy(to + I * to_bytes, &lines[I], VectorBytes), ...);
  }
};

}  // namespace plait
