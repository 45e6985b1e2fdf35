#pragma once

// Products with a weight in the layout of interfaces/graph/panels.hpp.

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "interfaces/graph/panels.hpp"
#include "platform/devices/cpu/kernels/tiles/amx.hpp"
#include "platform/devices/cpu/tile_kernels.hpp"

namespace plait {

/// A group of one row of the left operand, rounded to int8.
struct RoundedGroup {
  std::array<std::int8_t, ir::group_depth> values;
  float scale;
  /// Undoes the offset with which an instruction sees the weights.
  std::int32_t correction;
};

/// What becomes of finished sums: they gain each addend that has data, in turn, and go to `result`.
/// All are fp32, with a column stride of 1.
struct PanelEpilogue {
  Matrix result;
  std::array<Matrix, 2> addends = {};
  /// With a relu after the addends.
  bool rectifies = false;
};

/// A few rows times a few neighbouring panels. Strides count bytes, and those of the weights and
/// the scales are between panels.
struct BlockCall {
  const std::byte* left;
  std::int64_t left_stride;
  const std::byte* weights;
  std::int64_t weight_stride;
  const std::byte* scales;
  std::int64_t scale_stride;
  std::int64_t steps;
  std::byte* sums;
  std::int64_t sums_stride;
  bool adds;
  /// Each step prefetches here, and moves on by `ahead_step`.
  std::uintptr_t ahead;
  std::int64_t ahead_step;
  /// If there is one, the sums go through it and are not stored. They begin at this place in it.
  const PanelEpilogue* epilogue = nullptr;
  std::int64_t row = 0;
  std::int64_t column = 0;
};

using BlockKernel = void (*)(const BlockCall&);

inline constexpr int most_block_rows = 6;

/// An instruction set's kernels for one format.
struct BlockKernels {
  std::int64_t rows = 0;
  /// 1, 2 or 4.
  std::int64_t panels = 0;
  /// For 1, 2 and 4 panels, and for 1 row, 2 rows and so on.
  std::array<std::array<BlockKernel, most_block_rows>, 3> by_shape{};
  /// By how much it sees quantized weights as too large.
  std::int32_t offset = 0;
};

struct PanelMultiplier {
  std::string_view name;
  /// By format. Those for int4 take one panel.
  std::array<BlockKernels, 4> kernels;
  /// For int4 that has been unpacked into the layout of int8.
  BlockKernels unpacked;
  /// Whether its left operand for bf16 is bf16. Otherwise that is widened to fp32 again.
  bool multiplies_bf16;
  void (*round_row)(const std::byte* row, std::int64_t depth, std::int32_t offset,
                    RoundedGroup* to);
  void (*unpack)(const std::byte* from, std::int64_t groups, std::byte* to);
  /// If it gives any kernels, they take the products with enough rows, but for fp32. They need
  /// weights to be seen as unsigned.
  FindAmx amx = nullptr;
};

/// Those that this CPU can run, the best first.
std::span<const PanelMultiplier> panel_multipliers();

std::int64_t room_for_panels(ir::PanelFormat format, std::int64_t rows, std::int64_t depth);

/// `output`, of fp32 and with a column stride of 1, becomes `inputs[0]` times the weights in
/// `inputs[1]`, whose scales are in `inputs[2]`. The row strides of those two are between panels.
/// `room` is aligned to 64 bytes. With an epilogue, `output` is only room for partial sums.
void multiply_panels(const PanelMultiplier& multiplier, ir::PanelFormat format,
                     const TileCall& call, std::byte* room,
                     const PanelEpilogue* epilogue = nullptr);

}  // namespace plait
