#pragma once

// The micro-kernel, written once for every instruction set. An instruction set is a struct with:
//
//   Vector                 a vector of sums, which also carries packed words
//   rows, element, biased  as in `Multiplier`
//   broadcast(to, word)    fills a vector with one word
//   accumulate(sums, left, right)
//   run<Isa, Rows>(call)   calls `multiply_panel` from a function that may use its instructions
//
// Vectors pass by reference, because the way to pass one by value depends on the caller's target.

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "platform/kernels/tiles/multiplier.hpp"

namespace plait {

template <class Isa, int Rows>
[[gnu::always_inline]] inline void multiply_panel(const MicroCall& call) {
  using Vector = typename Isa::Vector;
  constexpr std::int64_t lanes = sizeof(Vector) / 4;
  const std::uint32_t* left = call.left;
  const std::uint32_t* right = call.right;
  const std::int64_t left_stride = call.left_stride;
  std::uint32_t* const output = call.sums;
  const std::int64_t output_stride = call.sums_stride;

  // The sums stay in registers only if every loop over them is unrolled.
  Vector low[Rows];
  Vector high[Rows];
#pragma GCC unroll 8
  for (int row = 0; row < Rows; ++row) {
    low[row] = Vector{};
    if constexpr (Isa::biased) Isa::broadcast(low[row], left + row * left_stride + call.steps);
    high[row] = low[row];
    __builtin_prefetch(output + row * output_stride, 1);
    __builtin_prefetch(output + row * output_stride + 2 * lanes - 1, 1);
  }

  for (const std::uint32_t* end = left + call.steps; left != end; ++left, right += 2 * lanes) {
    Vector right_low;
    Vector right_high;
    std::memcpy(&right_low, right, sizeof(Vector));
    std::memcpy(&right_high, right + lanes, sizeof(Vector));
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) {
      Vector factor;
      Isa::broadcast(factor, left + row * left_stride);
      Isa::accumulate(low[row], factor, right_low);
      Isa::accumulate(high[row], factor, right_high);
    }
  }

  const bool add = call.add;
#pragma GCC unroll 16
  for (int i = 0; i < 2 * Rows; ++i) {
    std::uint32_t* to = output + i / 2 * output_stride + i % 2 * lanes;
    Vector sums = i % 2 == 0 ? low[i / 2] : high[i / 2];
    if (add) {
      Vector earlier;
      std::memcpy(&earlier, to, sizeof earlier);
      sums += earlier;
    }
    std::memcpy(to, &sums, sizeof sums);
  }
}

template <class Isa>
Multiplier multiplier_of(std::string_view name) {
  constexpr std::int64_t panel_columns = 2 * sizeof(typename Isa::Vector) / 4;
  static_assert(Isa::rows <= most_kernel_rows && panel_columns <= most_panel_columns);
  static constexpr auto kernels = []<int... I>(std::integer_sequence<int, I...>) {
    return std::array<MicroKernel, Isa::rows>{Isa::template run<Isa, I + 1>...};
  }
  (std::make_integer_sequence<int, Isa::rows>());
  return {name, Isa::element, Isa::biased, panel_columns, kernels};
}

}  // namespace plait
