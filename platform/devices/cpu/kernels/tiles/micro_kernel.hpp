#pragma once

// The micro-kernel, written once for every instruction set. An instruction set is a struct with:
//
//   Vector                 a vector of sums, which also carries packed words
//   rows, vectors          of the sums that it keeps in registers
//   element, biased        as in `Multiplier`
//   broadcast(to, word)    fills a vector with one word
//   accumulate(sums, left, right)
//   run<...>(call)         flattens `multiply_panel` into a function that may use its instructions
//
// Vectors pass by reference, because the way to pass one by value depends on the caller's target.

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "platform/devices/cpu/kernels/tiles/multiplier.hpp"

namespace plait {

template <class Isa, int Rows, int Vectors>
void add_step(typename Isa::Vector (&sums)[Rows][Vectors], const std::uint32_t* left,
              std::int64_t left_stride, const std::uint32_t* right) {
  using Vector = typename Isa::Vector;
  Vector rights[Vectors];
#pragma GCC unroll 4
  for (int i = 0; i < Vectors; ++i)
    std::memcpy(&rights[i], right + (i * sizeof(Vector) / 4), sizeof(Vector));
#pragma GCC unroll 6
  for (int row = 0; row < Rows; ++row) {
    Vector factor;
    Isa::broadcast(factor, left + (row * left_stride));
#pragma GCC unroll 4
    for (int i = 0; i < Vectors; ++i) Isa::accumulate(sums[row][i], factor, rights[i]);
  }
}

template <class Isa, int Rows, int Vectors>
void multiply_panel(const MicroCall& call) {
  using Vector = typename Isa::Vector;
  constexpr std::int64_t lanes = sizeof(Vector) / 4;
  const std::uint32_t* left = call.left;
  const std::uint32_t* right = call.right;
  const std::int64_t left_stride = call.left_stride;
  const std::int64_t right_stride = call.right_stride;
  std::uint32_t* const output = call.sums;
  const std::int64_t output_stride = call.sums_stride;

  // The sums stay in registers only if every loop over them is unrolled.
  Vector sums[Rows][Vectors];
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Vectors; ++i) {
    const int row = i / Vectors;
    Vector first{};
    if constexpr (Isa::biased) Isa::broadcast(first, left + row * left_stride + call.steps);
    sums[row][i % Vectors] = first;
    __builtin_prefetch(output + row * output_stride + i % Vectors * lanes, 1);
  }

  Runs ahead = call.ahead != nullptr ? *call.ahead : Runs();
  const std::int64_t fetching_steps = std::min(call.steps, 4 * ahead.lines);
  ahead.lines -= divide_up(fetching_steps, 4);
  std::int64_t step = 0;
  for (; step + 4 <= fetching_steps; step += 4) {
    ahead.fetch_line();
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i, right += right_stride)
      add_step<Isa>(sums, left + step + i, left_stride, right);
  }
  if (call.ahead != nullptr) *call.ahead = ahead;
#pragma GCC unroll 4
  for (const std::int64_t steps = call.steps; step < steps; ++step, right += right_stride)
    add_step<Isa>(sums, left + step, left_stride, right);

  const bool add = call.add;
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Vectors; ++i) {
    std::uint32_t* to = output + i / Vectors * output_stride + i % Vectors * lanes;
    Vector total = sums[i / Vectors][i % Vectors];
    if (add) {
      Vector earlier;
      std::memcpy(&earlier, to, sizeof earlier);
      total += earlier;
    }
    std::memcpy(to, &total, sizeof total);
  }
}

template <class Isa, int Vectors>
inline constexpr auto micro_kernels = []<int... I>(std::integer_sequence<int, I...>) {
  return std::array<MicroKernel, Isa::rows>{Isa::template run<Isa, I + 1, Vectors>...};
}
(std::make_integer_sequence<int, Isa::rows>());

template <class Isa>
Multiplier multiplier_of(std::string_view name) {
  constexpr std::int64_t panel_columns = Isa::vectors * sizeof(typename Isa::Vector) / 4;
  static_assert(Isa::rows <= most_kernel_rows && panel_columns <= most_panel_columns);
  return {name,
          Isa::element,
          Isa::biased,
          panel_columns,
          micro_kernels<Isa, Isa::vectors>,
          micro_kernels<Isa, Isa::vectors / 2>};
}

}  // namespace plait
