#pragma once

// A weight matrix, packed once for all products. Its columns are cut into *panels* of 16, and its
// rows into *steps*. A step of a panel is 64 bytes, 4 for each column, which is what one vector
// instruction multiplies and sums on any CPU. So a file of such weights is used where it is mapped.
//
//   format  weight               element [p, s, ...] holds, of column 16p + j
//   fp32    fp32 [P, K, 16]      at j, row s
//   bf16    bf16 [P, K/2, 32]    at 2j + i, row 2s + i
//   int8    uint8 [P, 8G, 64]    at 4j + i, row 4s + i, plus 128
//   int4    uint8 [P, 4G, 64]    at 4j + i, row 32 (s / 4) + 4 (s % 4) + i, plus 8, in its low
//                                half; and the row 16 further on in its high half
//
// Integers come in G *groups* of 32 rows, with a bf16 scale [P, G, 16] for each group and column.
// Counts are rounded up, and the padding means zero.

#include <cstdint>

namespace plait::ir {

struct Graph;
struct Operation;

enum class PanelFormat : std::uint8_t { fp32, bf16, int8, int4 };

inline constexpr std::int64_t panel_width = 16;
inline constexpr std::int64_t step_bytes = 64;
inline constexpr std::int64_t group_depth = 32;
/// A group of the left operand is scaled as if it had an element at least this large.
inline constexpr float least_group_magnitude = 1e-30F;

constexpr bool is_quantized(PanelFormat format) { return format >= PanelFormat::int8; }

/// The rows in a step.
constexpr std::int64_t step_depth(PanelFormat format) { return 1 << static_cast<int>(format); }

constexpr std::int64_t steps_for(PanelFormat format, std::int64_t depth) {
  const std::int64_t unit = is_quantized(format) ? group_depth : step_depth(format);
  return (depth + unit - 1) / unit * unit / step_depth(format);
}

/// Whether it calls `packed_matmul` or `quantized_matmul`. A CPU runs those without lowering.
bool multiplies_panels(const Operation& operation);
/// That, or a matmul.
bool is_product(const Operation& operation);
/// Whether each panel of this weight or these scales lies in one piece.
bool has_dense_panels(const Graph& graph, std::uint32_t tensor);
PanelFormat panel_format_of(const Graph& graph, const Operation& product);

}  // namespace plait::ir
