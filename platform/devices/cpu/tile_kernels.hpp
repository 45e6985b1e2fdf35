#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "interfaces/graph/elementwise.hpp"
#include "platform/devices/cpu/prefetcher.hpp"

namespace plait {

/// Where a tile's elements lie. Strides count elements and are not negative; 0 repeats one. An
/// output is aligned to its element, but an input need not be.
struct Matrix {
  std::byte* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  DataType type = DataType::fp32;
};

/// Runs of cache lines, a stride apart, for an inner loop to prefetch. The addresses need not be
/// valid.
struct Runs {
  std::uintptr_t next = 0;
  std::int64_t left_in_run = 0;
  std::int64_t lines_in_run = 0;
  /// From the end of a run to the start of the next.
  std::int64_t gap = 0;
  std::int64_t lines = 0;

  void fetch_line() {
    __builtin_prefetch(reinterpret_cast<const void*>(next), 0, 2);  // NOLINT(*-int-to-ptr)
    const bool ends_run = --left_in_run == 0;
    next += ends_run ? gap + 64 : 64;
    left_in_run = ends_run ? lines_in_run : left_in_run;
  }
};

/// The operands of one kernel. Any extent may be 0, and no byte outside them is read or written.
struct TileCall {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  /// Only for `multiply`.
  std::int64_t depth = 0;
  Matrix output;
  std::array<Matrix, 3> inputs;
  /// If there is one, `multiply` steps it as it goes.
  Prefetcher* prefetcher = nullptr;
  /// `multiply` prefetches these too, evenly, inside its innermost loop.
  Runs* ahead = nullptr;
};

/// Runs on any thread, and allocates nothing.
using TileKernel = void (*)(const TileCall&);

/// How a device multiplies matrices of one type. Sums are fp32 for floats, and int32, wrapping, for
/// integers.
struct MatmulKernels {
  /// The room for a packed operand of this many rows and columns, which is aligned to 64 bytes. It
  /// never falls as they grow.
  using PackedBytes = std::size_t (*)(std::int64_t rows, std::int64_t columns);
  PackedBytes left_bytes;
  PackedBytes right_bytes;
  /// `inputs[0]`, rows by columns, into a form of the device's own at `output.data`.
  TileKernel pack_left;
  TileKernel pack_right;
  /// `output`, whose column stride is 1, becomes or gains the product of `inputs[0]`, rows by
  /// depth, and `inputs[1]`, depth by columns. A packed input has strides of 0.
  TileKernel multiply;
  TileKernel multiply_add;
  /// Whether an operand whose column stride is 1 may go to `multiply` as it is, and is better not
  /// packed. A right one must then have all these columns.
  bool (*reads_left_in_place)();
  bool (*reads_right_in_place)(std::int64_t row_stride, std::int64_t columns);
};

/// A device's kernels for tiles. Thread-safe.
class TileKernels {
 public:
  virtual ~TileKernels() = default;

  /// `output = function(inputs)` for each element, as `evaluate` defines it. The kernel is for
  /// these types: `input` is that of the operands, apart from the condition of `where`. Only `cast`
  /// and the comparisons have another `output`. 16-bit floats compute in fp32 and round once.
  ///
  /// An input may be exactly the output; nothing else overlaps it. `add` also takes a second input
  /// of another type, which it converts first.
  [[nodiscard]] virtual TileKernel map(Elementwise function, DataType input,
                                       DataType output) const = 0;

  /// Folds each row of `inputs[0]` with `add`, `min` or `max` into the output's one column, of the
  /// same type. To fold columns, swap the strides.
  [[nodiscard]] virtual TileKernel fold(Elementwise function, DataType type) const = 0;

  /// For fp32, fp16, bf16, int8, int16 and int32.
  [[nodiscard]] virtual const MatmulKernels& matmul(DataType type) const = 0;
};

}  // namespace plait
