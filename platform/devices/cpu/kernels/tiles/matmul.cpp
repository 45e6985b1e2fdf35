#include "platform/devices/cpu/kernels/tiles/matmul.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "platform/devices/cpu/kernels/tiles/copy.hpp"
#include "platform/devices/cpu/kernels/tiles/map.hpp"

namespace plait {
namespace {

constexpr std::int64_t word_bytes = 4;

/// The panels that every group of rows sweeps before the next ones are touched. They should stay in
/// the smallest second-level cache in use.
constexpr std::int64_t block_bytes = std::int64_t{128} << 10U;

}  // namespace

std::size_t Matmul::left_bytes(std::int64_t rows, std::int64_t columns) const {
  return rows * multiplier_.left_stride(columns) * word_bytes;
}

std::size_t Matmul::right_bytes(std::int64_t rows, std::int64_t columns) const {
  return divide_up(columns, multiplier_.panel_columns) * multiplier_.panel_stride(rows) *
         word_bytes;
}

void Matmul::pack_left(const TileCall& call) const {
  const std::int64_t depth = call.columns;
  const Matrix packed{call.output.data, multiplier_.left_stride(depth) * multiplier_.group(), 1,
                      multiplier_.element};
  map_tile(loops_, Elementwise::cast, {call.rows, depth, 0, packed, call.inputs});

  const std::int64_t spare_bytes =
      multiplier_.steps(depth) * word_bytes - depth * bytes_of(packed.type);
  if (spare_bytes == 0 && !multiplier_.biased) return;
  for (std::int64_t row = 0; row < call.rows; ++row) {
    std::byte* end = part_from(packed, row, depth).data;
    std::memset(end, 0, spare_bytes);
    if (!multiplier_.biased) continue;
    const auto* first = reinterpret_cast<const std::int8_t*>(end - depth);
    const std::uint32_t bias = std::accumulate(first, first + depth, 0U) * -128U;
    std::memcpy(end + spare_bytes, &bias, sizeof bias);
  }
}

void Matmul::pack_right(const TileCall& call) const {
  const Matrix& input = call.inputs[0];
  const std::int64_t width = multiplier_.panel_columns;
  const std::int64_t steps = call.rows / multiplier_.group();
  const std::int64_t panels = input.column_stride == 1 ? call.columns / width : 0;
  std::int64_t columns = panels * width;
  fill_panels(call, 0, 0, input, steps, panels);
  pack_right_staged(call, steps * multiplier_.group(), 0, columns);

  // Elements that are words already need only be copied, which is fast for a transposed operand.
  for (; size_of(input.type) == word_bytes && columns + width <= call.columns; columns += width) {
    std::byte* panel = call.output.data + right_bytes(call.rows, columns);
    copy_tile(call.rows, width, {panel, width, 1, input.type}, part_from(input, 0, columns));
  }
  pack_right_staged(call, 0, columns, call.columns);
}

void Matmul::pack_right_staged(const TileCall& call, std::int64_t first_row,
                               std::int64_t first_column, std::int64_t end_column) const {
  alignas(64) std::array<std::byte, 8192> room;
  const std::int64_t width = multiplier_.panel_columns;
  const Matrix dense{room.data(), width, 1, call.inputs[0].type};
  const std::int64_t row_bytes = width * bytes_of(dense.type);
  const std::int64_t height = std::ssize(room) / row_bytes;
  for (std::int64_t column = first_column; column < end_column; column += width) {
    for (std::int64_t row = first_row; row < call.rows; row += height) {
      const std::int64_t rows = std::min(height, call.rows - row);
      const std::int64_t columns = std::min(width, end_column - column);
      const std::int64_t steps = multiplier_.steps(rows);
      const std::int64_t filled_rows = steps * multiplier_.group();
      if (columns < width || rows < filled_rows)
        std::memset(room.data(), 0, filled_rows * row_bytes);
      copy_tile(rows, columns, dense, part_from(call.inputs[0], row, column));
      fill_panels(call, multiplier_.steps(row), column / width, dense, steps, 1);
    }
  }
}

void Matmul::fill_panels(const TileCall& call, std::int64_t step, std::int64_t panel,
                         const Matrix& from, std::int64_t steps, std::int64_t panels) const {
  if (steps == 0 || panels == 0) return;
  const std::int64_t width = multiplier_.panel_columns;
  const Matrix packed{call.output.data, multiplier_.panel_stride(call.rows), 1, DataType::uint32};
  loops_.panels(from.type, multiplier_.element)(
      {steps, panels * width, 0, part_from(packed, panel, step * width), {from}}, width,
      multiplier_.biased ? 0x80808080 : 0);
}

bool Matmul::reads_left_in_place(DataType type) const {
  return type == multiplier_.element && multiplier_.group() == 1;
}

/// The CPU prefetches down a panel only while its rows lie close together.
bool Matmul::reads_right_in_place(DataType type, std::int64_t row_stride,
                                  std::int64_t columns) const {
  constexpr std::int64_t most_row_bytes = 512;
  return reads_left_in_place(type) && columns % multiplier_.panel_columns == 0 &&
         row_stride * word_bytes <= most_row_bytes;
}

void Matmul::multiply(const TileCall& call, bool add) const {
  if (call.rows == 0 || call.columns == 0) return;
  if (call.depth == 0) {
    // Empty operands may never have been packed, and so have no bias.
    for (std::int64_t row = 0; !add && row < call.rows; ++row)
      std::memset(call.output.data + row * call.output.row_stride * word_bytes, 0,
                  call.columns * word_bytes);
    return;
  }
  if (multiplier_.amx != nullptr && call.rows >= least_amx_rows && multiplier_.amx() != nullptr)
    return multiply_on(*multiplier_.amx(), call, add);
  const std::int64_t width = multiplier_.panel_columns;
  const std::int64_t steps = multiplier_.steps(call.depth);
  const bool left_is_packed = call.inputs[0].column_stride == 0;
  const bool right_is_packed = call.inputs[1].column_stride == 0;
  const std::int64_t left_stride =
      left_is_packed ? multiplier_.left_stride(call.depth) : call.inputs[0].row_stride;
  const std::int64_t right_stride = right_is_packed ? width : call.inputs[1].row_stride;
  const std::int64_t panel_stride = right_is_packed ? multiplier_.panel_stride(call.depth) : width;
  const std::int64_t panels = divide_up(call.columns, width);
  const std::int64_t block_panels =
      divide_up(panels, divide_up(panels * width * steps * word_bytes, block_bytes));
  // Groups of rows are about equal, as one with few rows could not hide the latency of its sums.
  const std::int64_t groups = divide_up(call.rows, std::ssize(multiplier_.kernels));
  const std::int64_t least_rows = call.rows / groups;
  const std::int64_t taller_groups = call.rows % groups;

  MicroCall micro{
      nullptr, left_stride, nullptr, right_stride, steps, nullptr, call.output.row_stride,
      add,     call.ahead};
  const auto* left = reinterpret_cast<const std::uint32_t*>(call.inputs[0].data);
  const auto* right = reinterpret_cast<const std::uint32_t*>(call.inputs[1].data);
  auto* sums = reinterpret_cast<std::uint32_t*>(call.output.data);
  for (std::int64_t first = 0; first < panels; first += block_panels) {
    const std::int64_t end = std::min(first + block_panels, panels);
    for (std::int64_t group = 0, row = 0; group < groups; ++group) {
      const std::int64_t rows = least_rows + (group < taller_groups ? 1 : 0);
      micro.left = left + row * left_stride;
      for (std::int64_t panel = first; panel < end; ++panel) {
        if (call.prefetcher != nullptr) call.prefetcher->step();
        micro.right = right + panel * panel_stride;
        micro.sums = sums + row * micro.sums_stride + panel * width;
        if (const std::int64_t columns = call.columns - panel * width; columns < width) {
          multiply_edge(micro, rows, columns);
        } else {
          multiplier_.kernels[rows - 1](micro);
        }
      }
      row += rows;
    }
  }
}

/// Operands of its types are always packed.
void Matmul::multiply_on(const AmxKernels& amx, const TileCall& call, bool add) const {
  const std::int64_t width = multiplier_.panel_columns;
  AmxCall panel{.rows = call.rows,
                .columns = width,
                .steps = multiplier_.steps(call.depth),
                .left = call.inputs[0].data,
                .left_stride = multiplier_.left_stride(call.depth) * word_bytes,
                .right = call.inputs[1].data,
                .step_stride = width * word_bytes,
                .panel_stride = 16 * word_bytes,
                .sums = call.output.data,
                .sums_stride = call.output.row_stride * word_bytes,
                .adds = add};
  for (std::int64_t column = 0; column < call.columns; column += width) {
    if (call.prefetcher != nullptr) call.prefetcher->step();
    panel.columns = std::min(width, call.columns - column);
    (multiplier_.biased ? amx.bytes : amx.bf16)(panel);
    panel.right += multiplier_.panel_stride(call.depth) * word_bytes;
    panel.sums += width * word_bytes;
  }
  for (std::int64_t row = 0; multiplier_.biased && row < call.rows; ++row) {
    const std::uint32_t bias =
        reinterpret_cast<const std::uint32_t*>(panel.left + (row * panel.left_stride))[panel.steps];
    auto* sums = reinterpret_cast<std::uint32_t*>(call.output.data + (row * panel.sums_stride));
    for (std::uint32_t& sum : std::span(sums, call.columns)) sum += bias;
  }
}

void Matmul::multiply_edge(const MicroCall& call, std::int64_t rows, std::int64_t columns) const {
  const std::int64_t half = multiplier_.panel_columns / 2;
  if (columns == half) return multiplier_.half_kernels[rows - 1](call);
  alignas(64) std::array<std::uint32_t, most_kernel_rows * most_panel_columns> room;
  MicroCall whole = call;
  whole.sums = room.data();
  whole.sums_stride = multiplier_.panel_columns;
  const Matrix output{reinterpret_cast<std::byte*>(call.sums), call.sums_stride, 1,
                      DataType::uint32};
  const Matrix staged{reinterpret_cast<std::byte*>(whole.sums), whole.sums_stride, 1,
                      DataType::uint32};
  if (call.add) {
    std::fill_n(whole.sums, rows * whole.sums_stride, 0);
    copy_tile(rows, columns, staged, output);
  }
  (columns < half ? multiplier_.half_kernels : multiplier_.kernels)[rows - 1](whole);
  copy_tile(rows, columns, output, staged);
}

}  // namespace plait
