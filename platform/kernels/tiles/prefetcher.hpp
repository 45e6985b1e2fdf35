#pragma once

#include <cstdint>
#include <utility>

#include "platform/kernels/tiles/matrix.hpp"

namespace plait {

/// Brings a matrix into the cache in short bursts, between which the caller computes. It never
/// reads, so the matrix need not exist.
class Prefetcher {
 public:
  static constexpr std::int64_t steps_between_bursts = 16;

  Prefetcher() = default;

  /// Is done after `bursts` bursts. A matrix with no unit stride is ignored.
  Prefetcher(Matrix matrix, std::int64_t rows, std::int64_t columns, std::int64_t bursts) {
    if (matrix.column_stride != 1) {
      matrix = transposed(matrix);
      std::swap(rows, columns);
    }
    if (matrix.data == nullptr || matrix.column_stride != 1 || bursts == 0) return;
    const auto address = reinterpret_cast<std::uintptr_t>(matrix.data);
    next_ = address - address % line_bytes;
    row_end_ = address + columns * bytes_of(matrix.type);
    row_bytes_ = row_end_ - next_;
    stride_bytes_ = matrix.row_stride * bytes_of(matrix.type);
    lines_left_ = rows * divide_up(static_cast<std::int64_t>(row_bytes_), line_bytes);
    burst_lines_ = divide_up(lines_left_, bursts);
  }

  [[nodiscard]] bool done() const { return lines_left_ <= 0; }

  void burst() {
    std::uintptr_t next = next_;
    for (std::int64_t i = 0; i < burst_lines_; ++i) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may lie outside any object.
      __builtin_prefetch(reinterpret_cast<const void*>(next), 0, 2);
      next += line_bytes;
      if (next >= row_end_) {
        row_end_ += stride_bytes_;
        next = row_end_ - row_bytes_;
      }
    }
    next_ = next;
    lines_left_ -= burst_lines_;
  }

 private:
  static constexpr std::int64_t line_bytes = 64;

  std::uintptr_t next_ = 0;
  std::uintptr_t row_end_ = 0;
  std::uintptr_t row_bytes_ = 0;
  std::uintptr_t stride_bytes_ = 0;
  std::int64_t lines_left_ = 0;
  std::int64_t burst_lines_ = 0;
};

}  // namespace plait
