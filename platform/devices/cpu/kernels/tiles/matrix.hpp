#pragma once

// Views of a tile's operands.

#include <cstdint>
#include <utility>

#include "interfaces/graph/shape.hpp"
#include "platform/devices/cpu/tile_kernels.hpp"

namespace plait {

constexpr std::int64_t bytes_of(DataType type) { return static_cast<std::int64_t>(size_of(type)); }

using ir::divide_up;

/// The part of `matrix` that starts at this element.
inline Matrix part_from(Matrix matrix, std::int64_t row, std::int64_t column) {
  matrix.data += (row * matrix.row_stride + column * matrix.column_stride) * bytes_of(matrix.type);
  return matrix;
}

inline Matrix transposed(const Matrix& matrix) {
  return {matrix.data, matrix.column_stride, matrix.row_stride, matrix.type};
}

/// Rewrites an elementwise call so that its rows follow the output's memory and are as long as they
/// can be.
inline void straighten(TileCall& call, std::size_t inputs) {
  const bool turn =
      call.rows > 1 && (call.columns == 1 || call.output.row_stride < call.output.column_stride);
  if (turn) {
    std::swap(call.rows, call.columns);
    call.output = transposed(call.output);
    for (Matrix& input : call.inputs) input = transposed(input);
  }
  bool rows_join = call.output.row_stride == call.columns * call.output.column_stride;
  for (std::size_t i = 0; i < inputs; ++i) {
    rows_join &= call.inputs[i].row_stride == call.columns * call.inputs[i].column_stride;
  }
  if (rows_join) call.columns *= std::exchange(call.rows, 1);
}

}  // namespace plait
