#include "platform/devices/cpu/kernels/tiles/stage.hpp"

#include <algorithm>
#include <cstring>

#include "platform/devices/cpu/kernels/tiles/copy.hpp"
#include "platform/devices/cpu/kernels/tiles/plain_loops.hpp"

namespace plait {

TileKernel conversion_loop(const VectorLoops& loops, DataType from, DataType to) {
  const TileKernel loop = loops.conversion(from, to);
  return loop != nullptr ? loop : plain_conversion(from, to);
}

bool Stage::suits(const Matrix& block, std::int64_t rows, std::int64_t columns, DataType type,
                  Layout layout) {
  if (block.type != type) return false;
  if (block.column_stride != 1)
    return layout == Layout::rows_or_repeats && block.column_stride == 0;
  return layout != Layout::run || (block.row_stride == columns && rows * columns >= most_lanes);
}

Matrix Stage::read(const VectorLoops& loops, const Matrix& block, std::int64_t rows,
                   std::int64_t columns, DataType type, Layout layout) {
  if (suits(block, rows, columns, type, layout)) return block;
  // What repeats is staged once.
  const bool one_row = layout != Layout::run && block.row_stride == 0;
  const bool one_column = layout == Layout::rows_or_repeats && block.column_stride == 0;
  if (one_row) rows = 1;
  if (one_column) columns = 1;

  Matrix staged = dense(columns, type);
  if (block.type == type) {
    gather(block, rows, columns);
  } else if (const TileKernel convert = conversion_loop(loops, block.type, type);
             block.column_stride == 1 && columns >= loops.lanes) {
    convert({rows, columns, 0, staged, {block}});
  } else if (const std::int64_t count = std::max(rows * columns, loops.lanes);
             suits(block, rows, columns, block.type, Layout::run)) {
    convert({1, count, 0, staged, {block}});
  } else {
    Stage raw;
    raw.gather(block, rows, columns);
    convert({1, count, 0, staged, {raw.dense(columns, block.type)}});
  }
  if (one_row) staged.row_stride = 0;
  if (one_column) staged.column_stride = 0;
  return staged;
}

void Stage::write(const VectorLoops& loops, const Matrix& block, std::int64_t rows,
                  std::int64_t columns, DataType type) {
  const Matrix staged = dense(columns, type);
  if (block.type == type) return copy_tile(rows, columns, block, staged);
  const TileKernel convert = conversion_loop(loops, type, block.type);
  if (block.column_stride == 1 && columns >= loops.lanes)
    return convert({rows, columns, 0, block, {staged}});
  Stage raw;
  convert({1, std::max(rows * columns, loops.lanes), 0, raw.dense(columns, block.type), {staged}});
  copy_tile(rows, columns, block, raw.dense(columns, block.type));
}

void Stage::gather(const Matrix& block, std::int64_t rows, std::int64_t columns) {
  if (rows * columns < most_lanes) std::memset(room_.data(), 0, most_lanes * sizeof(double));
  copy_tile(rows, columns, dense(columns, block.type), block);
}

}  // namespace plait
