// Packing pays only if each element is used several times. So tiny matrices go through plain loops,
// and a few rows or columns are a series of dot products, which run as fast as memory.

#include "platform/devices/cpu/product.hpp"

#include <cstring>
#include <numeric>

#include "platform/devices/cpu/kernels/tiles/map.hpp"
#include "platform/devices/cpu/kernels/tiles/matrix.hpp"
#include "platform/devices/cpu/kernels/tiles/shallow.hpp"
#include "platform/devices/cpu/kernels/tiles/vector_loops.hpp"

namespace plait {
namespace {

constexpr std::int64_t most_tiny_side = 4;
constexpr std::int64_t most_tiny_depth = 16;
constexpr std::int64_t most_dot_side = 8;
constexpr std::int64_t most_near_stride = 128;
constexpr std::int64_t least_dot_depth = 32;
constexpr std::int64_t least_stripped_rows = 24;
constexpr std::int64_t strip_columns = 64;
constexpr std::int64_t least_stripped_elements = 32768;

float float_at(const std::byte* first, std::int64_t index) {
  float value = 0;
  std::memcpy(&value, first + (index * sizeof value), sizeof value);
  return value;
}

void go_to_next(Product& product) {
  const auto advance = [&](Matrix& matrix, std::size_t operand) {
    matrix.data += product.strides[operand] * bytes_of(matrix.type);
  };
  advance(product.call.output, 0);
  advance(product.call.inputs[0], 1);
  advance(product.call.inputs[1], 2);
}

template <int Columns>
void multiply_tiny(Product product) {
  const auto& [rows, columns, depth, output, inputs, prefetcher, ahead] = product.call;
  for (; product.count > 0; --product.count, go_to_next(product)) {
    for (std::int64_t row = 0; row < rows; ++row) {
      auto* to = reinterpret_cast<float*>(output.data) + (row * output.row_stride);
      std::array<float, Columns> sums{};
      for (std::int64_t k = 0; k < depth; ++k) {
        const float factor =
            float_at(inputs[0].data, (row * inputs[0].row_stride) + (k * inputs[0].column_stride));
#pragma GCC unroll 4
        for (int i = 0; i < Columns; ++i)
          sums[i] += factor * float_at(inputs[1].data,
                                       (k * inputs[1].row_stride) + (i * inputs[1].column_stride));
      }
      for (int i = 0; i < Columns; ++i) to[i] = product.adds ? to[i] + sums[i] : sums[i];
    }
  }
}

/// The lines of a matrix that has a stride of 1.
Runs runs_of(const Matrix& matrix, std::int64_t row, std::int64_t column, std::int64_t rows,
             std::int64_t columns) {
  if (matrix.column_stride != 1) return runs_of(transposed(matrix), column, row, columns, rows);
  const std::int64_t element = bytes_of(matrix.type);
  const std::int64_t lines = divide_up(columns * element, 64);
  return {reinterpret_cast<std::uintptr_t>(matrix.data) +
              (((row * matrix.row_stride) + column) * element),
          lines, lines, (matrix.row_stride * element) - (lines * 64), lines * rows};
}

/// A large right operand comes from memory. So it is packed a strip of columns at a time, and the
/// work on one prefetches the next. After the last, that is most likely the first of the next
/// depth.
void multiply_in_strips(const MatmulKernels& kernels, const TileCall& call, bool adds,
                        std::byte* room) {
  const Matrix& right = call.inputs[1];
  for (std::int64_t first = 0; first < call.columns; first += strip_columns) {
    const std::int64_t next = first + strip_columns;
    Runs ahead = next < call.columns ? runs_of(right, 0, next, call.depth, strip_columns)
                                     : runs_of(right, call.depth, 0, call.depth, strip_columns);
    TileCall strip = call;
    strip.columns = std::min(strip_columns, call.columns - first);
    strip.output = part_from(call.output, 0, first);
    strip.inputs[1] = {room, 0, 0, right.type};
    strip.ahead = &ahead;
    kernels.pack_right({call.depth, strip.columns, 0, {room}, {part_from(right, 0, first)}});
    (adds ? kernels.multiply_add : kernels.multiply)(strip);
  }
}

void multiply_packed(const MatmulKernels& kernels, TileCall call, bool adds, std::byte* room) {
  auto& [left, right, none] = call.inputs;
  const bool is_mixed = left.type != right.type;
  if (call.depth > 0 && (left.column_stride != 1 || !kernels.reads_left_in_place())) {
    kernels.pack_left({call.rows, call.depth, 0, {room}, {left}});
    left = {room, 0, 0, left.type};
    room += ir::round_up(static_cast<std::int64_t>(kernels.left_bytes(call.rows, call.depth)), 64);
  }
  if (call.depth > 0 && (is_mixed || right.column_stride != 1 ||
                         !kernels.reads_right_in_place(right.row_stride, call.columns))) {
    if (call.prefetcher == nullptr && call.depth * call.columns >= least_stripped_elements &&
        call.rows >= least_stripped_rows && (right.row_stride == 1 || right.column_stride == 1))
      return multiply_in_strips(kernels, call, adds, room);
    kernels.pack_right({call.depth, call.columns, 0, {room}, {right}});
    right = {room, 0, 0, right.type};
  }
  (adds ? kernels.multiply_add : kernels.multiply)(call);
}

/// The left operand as fp32, in `room` if it is not.
TileCall with_wide_left(const VectorLoops& loops, TileCall call, std::byte* room) {
  if (call.inputs[0].type == DataType::fp32) return call;
  const Matrix wide{room, call.depth, 1};
  map_tile(loops, Elementwise::cast, {call.rows, call.depth, 0, wide, {call.inputs[0]}});
  call.inputs[0] = wide;
  return call;
}

/// Rows that lie far apart are read a few at a time, each along its memory. What has been
/// prefetched is in the cache, whatever its stride.
void combine_few_rows(const VectorLoops& loops, const TileCall& call, bool adds) {
  if (call.prefetcher != nullptr || call.inputs[1].row_stride <= most_near_stride ||
      call.depth == 0)
    return loops.few_rows(call, adds);
  for (std::int64_t first = 0; first < call.depth; first += few_rows_lead) {
    TileCall band = call;
    band.depth = std::min(few_rows_lead, call.depth - first);
    band.inputs = {part_from(call.inputs[0], 0, first), part_from(call.inputs[1], first, 0)};
    loops.few_rows(band, adds || first > 0);
  }
}

}  // namespace

std::int64_t room_for_product(const MatmulKernels& kernels, std::int64_t rows, std::int64_t depth,
                              std::int64_t columns) {
  return static_cast<std::int64_t>(kernels.left_bytes(rows, depth) + 64 +
                                   kernels.right_bytes(depth, columns)) +
         (std::min(rows, most_dot_side) * depth * bytes_of(DataType::fp32));
}

void multiply(const MatmulKernels& kernels, Product product, std::byte* room) {
  const TileCall& call = product.call;
  if (call.depth == 0 && product.adds) return;
  if (!product.adds && has_shallow_bands(call))
    return shallow_loops().front().bands(call, product.count, product.strides);
  if (is_interleaved(call, product.strides))
    return shallow_loops().front().interleaved(call, product.count, product.adds);
  const Matrix& right = call.inputs[1];
  const bool is_fp32 = right.type == DataType::fp32;
  if (is_fp32 && call.rows <= 2 * most_tiny_side && call.columns <= most_tiny_side &&
      call.depth <= most_tiny_depth) {
    constexpr std::array by_columns{multiply_tiny<1>, multiply_tiny<2>, multiply_tiny<3>,
                                    multiply_tiny<4>};
    return by_columns[call.columns - 1](product);
  }
  const bool is_dots = is_float(right.type) &&
                       (is_fp32 ? std::min(call.rows, call.columns) : call.rows) <= most_dot_side &&
                       call.depth >= least_dot_depth && call.inputs[0].column_stride == 1 &&
                       right.row_stride == 1;
  const VectorLoops& loops = vector_loops().front();
  const std::int64_t few_columns =
      is_float(right.type) && call.rows <= most_tiny_side && right.column_stride == 1
          ? call.columns - (call.columns % (2 * loops.lanes))
          : 0;
  for (; product.count > 0; --product.count, go_to_next(product)) {
    if (is_dots) {
      loops.dots(with_wide_left(loops, call, room), product.adds);
      continue;
    }
    TileCall rest = call;
    if (few_columns > 0) {
      TileCall few = with_wide_left(loops, call, room);
      few.columns = few_columns;
      combine_few_rows(loops, few, product.adds);
      rest.columns -= few_columns;
      rest.output = part_from(call.output, 0, few_columns);
      rest.inputs[1] = part_from(right, 0, few_columns);
    }
    if (rest.columns > 0) multiply_packed(kernels, rest, product.adds, room);
  }
}

}  // namespace plait
