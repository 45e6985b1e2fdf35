#pragma once

// A multiplier is a family of micro-kernels, and the packed form that they read.
//
// Both operands are packed into 32-bit words. A word holds one, two or four elements that are
// consecutive in depth, which one instruction multiplies and sums; a *step* is one word of depth,
// and the last is filled up with zeros. The left operand is row-major. The right one is cut into
// *panels* that are a few vectors wide, each of them row-major.

#include <cstdint>
#include <span>
#include <string_view>

#include "platform/devices/cpu/kernels/tiles/amx.hpp"
#include "platform/devices/cpu/kernels/tiles/matrix.hpp"

namespace plait {

/// A few rows of the left operand times one panel of the right. Strides count words.
struct MicroCall {
  const std::uint32_t* left;
  std::int64_t left_stride;
  const std::uint32_t* right;
  std::int64_t right_stride;
  std::int64_t steps;
  std::uint32_t* sums;
  std::int64_t sums_stride;
  bool add;
  /// If there are any, a line of them is prefetched every few steps.
  Runs* ahead = nullptr;
};

using MicroKernel = void (*)(const MicroCall&);

inline constexpr std::int64_t most_kernel_rows = 6;
inline constexpr std::int64_t most_panel_columns = 64;

struct Multiplier {
  std::string_view name;
  /// Of the packed elements.
  DataType element;
  /// The instruction takes unsigned bytes on the right, so 128 is added to them. A further word
  /// after each left row holds -128 times its sum, which undoes that.
  bool biased;
  std::int64_t panel_columns;
  /// For 1 row, 2 rows and so on.
  std::span<const MicroKernel> kernels;
  /// The same for the first half of a panel.
  std::span<const MicroKernel> half_kernels;
  /// If it gives any kernels, they take the products with enough rows.
  FindAmx amx = nullptr;

  /// Whether operands of `type` can be packed for it.
  [[nodiscard]] bool takes(DataType type) const {
    if (type == DataType::fp16 || type == DataType::bf16)
      return element == type || element == DataType::fp32;
    return element == type || (type == DataType::int8 && element == DataType::int16);
  }

  /// The elements in a word.
  [[nodiscard]] std::int64_t group() const { return 4 / bytes_of(element); }
  [[nodiscard]] std::int64_t steps(std::int64_t depth) const { return divide_up(depth, group()); }

  /// In words. Both strides are an odd number of cache lines, which spreads rows and panels over
  /// the sets of a cache.
  [[nodiscard]] std::int64_t left_stride(std::int64_t depth) const {
    return odd_lines(steps(depth) + (biased ? 1 : 0));
  }
  [[nodiscard]] std::int64_t panel_stride(std::int64_t depth) const {
    return odd_lines(steps(depth) * panel_columns);
  }

  static std::int64_t odd_lines(std::int64_t words) { return (divide_up(words, 16) | 1) * 16; }
};

/// Those that this CPU can run. Of those that take a type, the best comes first.
std::span<const Multiplier> multipliers();

}  // namespace plait
