#pragma once

// The inner loops of the tile kernels that Highway compiles for several instruction sets.
//
// They know few types and layouts, which keeps them few. Each type computes in a wider or equal
// *lane type*. A loop takes rows of at least `lanes` columns, with a column stride of 1; only an
// operator with several inputs also takes a stride of 0. `Stage` brings other operands into shape.

#include <cstdint>
#include <span>
#include <string_view>

#include "platform/devices/cpu/tile_kernels.hpp"

namespace plait {

constexpr DataType lane_of(DataType type) {
  if (type == DataType::fp16 || type == DataType::bf16) return DataType::fp32;
  if (type == DataType::uint32) return DataType::int64;
  return size_of(type) < 4 ? DataType::int32 : type;
}

/// These have only plain loops, in every lane type.
constexpr bool is_scalar_only(Elementwise function) {
  return function == Elementwise::pow || function == Elementwise::floor_divide ||
         function == Elementwise::remainder;
}

/// Such a pair leaves memory idle, or only reads. It takes one more input, which it only
/// prefetches.
constexpr bool pair_prefetches(Elementwise second, bool folds = false) {
  return folds || second == Elementwise::exp;
}

/// No instruction set has more.
inline constexpr std::int64_t most_lanes = 16;

/// `few_rows` prefetches the right operand so many rows ahead.
inline constexpr std::int64_t few_rows_lead = 16;

struct FoldLoops {
  /// Folds each row into one of the output's consecutive elements.
  TileKernel rows = nullptr;
  /// The same for each column.
  TileKernel columns = nullptr;
};

/// Writes `call.rows` rows of 32-bit words, and each word takes its elements from consecutive rows
/// of the input. The output is cut into panels of `panel_columns`, a multiple of `lanes`, which lie
/// `call.output.row_stride` words apart. Every word is xored with `flip`.
using PanelLoop = void (*)(const TileCall& call, std::int64_t panel_columns, std::uint32_t flip);

/// A look-up gives null where there is no such loop.
struct VectorLoops {
  std::string_view name;
  std::int64_t lanes;
  /// For fp32 and int32. The condition of `where` and the result of a comparison are int32.
  TileKernel (*elementwise)(Elementwise function, DataType lane);
  /// Between each narrow type and its lane type, from int32 to fp32, and from fp32 to int32 and
  /// the narrow integers.
  TileKernel (*conversion)(DataType from, DataType to);
  FoldLoops (*fold)(Elementwise function, DataType lane);
  PanelLoop (*panels)(DataType from, DataType packed);
  /// Two operations in fp32, of which the second may fold rows. The first's inputs come first.
  TileKernel (*pair)(Elementwise first, Elementwise second, bool folds);
  /// A product of fp32 and of fp32, bf16 or fp16, whose depth, of at least `lanes`, has a stride of
  /// 1 in both operands.
  void (*dots)(const TileCall& call, bool adds);
  /// One of up to 4 rows, whose right operand has a column stride of 1, and `2 * lanes` columns or
  /// a multiple of that.
  void (*few_rows)(const TileCall& call, bool adds);
};

/// Those of every instruction set that this CPU can run, the best first.
std::span<const VectorLoops> vector_loops();

}  // namespace plait
