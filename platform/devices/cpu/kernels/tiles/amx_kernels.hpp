#pragma once

// AMX has eight *registers*, each a matrix of up to 16 rows of 64 bytes. A configuration sets
// their extents, so no edge of an operand needs a copy. The kernels are written over a struct with
// the instructions, since tests run them on a model too:
//
//   configure(configuration), release()
//   zero<Register>(), load<Register>(from, stride), store<Register>(to, stride)
//   add_bf16<Sums, Left, Right>(), add_bytes<Sums, Left, Right>()
//   run<Function>(call)      calls it from a function that may use AVX-512

#include <algorithm>
#include <array>
#include <cstring>

#include "platform/devices/cpu/kernels/tiles/amx.hpp"
#include "platform/devices/cpu/kernels/tiles/packed.hpp"

namespace plait {

/// As `ldtilecfg` reads it.
struct alignas(64) AmxConfiguration {
  std::uint8_t palette = 1;
  std::array<std::uint8_t, 15> reserved{};
  std::array<std::uint16_t, 16> row_bytes{};
  std::array<std::uint8_t, 16> rows{};

  /// A register that would be empty stays unused.
  void set(int number, std::int64_t row_count, std::int64_t words) {
    if (row_count <= 0 || words <= 0) return;
    rows[number] = static_cast<std::uint8_t>(std::min(row_count, side));
    row_bytes[number] = static_cast<std::uint16_t>(4 * std::min(words, side));
  }

  /// The most rows of a register, and the most words in each.
  static constexpr std::int64_t side = 16;
};
static_assert(sizeof(AmxConfiguration) == 64);

/// Registers 0 to 3 have a square of sums, 4 and 5 its left rows, and 6 and 7 its right columns.
template <class Amx, bool IsBf16>
class AmxProduct {
 public:
  /// Whole squares and the rest, along each of the three axes, are parts with a configuration each.
  static void multiply(const AmxCall& call) {
    for (const Stretch rows : cut(call.rows, square)) {
      for (const Stretch columns : cut(call.columns, square)) {
        for (const Stretch steps : cut(call.steps, side)) {
          if (rows.count > 0 && columns.count > 0 && steps.count > 0)
            multiply_part(call, rows, columns, steps);
        }
      }
    }
    Amx::release();
  }

 private:
  static constexpr std::int64_t side = AmxConfiguration::side;
  static constexpr std::int64_t square = 2 * side;

  struct Stretch {
    std::int64_t first;
    std::int64_t count;
  };

  static std::array<Stretch, 2> cut(std::int64_t count, std::int64_t unit) {
    const std::int64_t rest = count % unit;
    return {{{0, count - rest}, {count - rest, rest}}};
  }

  static void multiply_part(const AmxCall& call, Stretch rows, Stretch columns, Stretch steps) {
    AmxConfiguration configuration;
    for (int i = 0; i < 4; ++i)
      configuration.set(i, rows.count - (i / 2 * side), columns.count - (i % 2 * side));
    for (int i = 0; i < 2; ++i) {
      configuration.set(4 + i, rows.count - (i * side), steps.count);
      configuration.set(6 + i, steps.count, columns.count - (i * side));
    }
    Amx::configure(configuration);
    AmxCall part = call;
    part.steps = steps.count;
    part.adds = call.adds || steps.first > 0;
    for (std::int64_t row = rows.first; row < rows.first + rows.count; row += square) {
      for (std::int64_t at = columns.first; at < columns.first + columns.count; at += square) {
        part.left = call.left + (row * call.left_stride) + (4 * steps.first);
        part.right =
            call.right + (at / side * call.panel_stride) + (steps.first * call.step_stride);
        part.sums = call.sums + (row * call.sums_stride) + (4 * at);
        multiply_square(part, rows.count > side, columns.count > side);
      }
    }
  }

  template <int Sums>
  static std::byte* sums_of(const AmxCall& call) {
    return call.sums + (Sums / 2 * side * call.sums_stride) + (Sums % 2 * 4 * side);
  }

  template <int Sums>
  static void add() {
    if constexpr (IsBf16) {
      Amx::template add_bf16<Sums, 4 + (Sums / 2), 6 + (Sums % 2)>();
    } else {
      Amx::template add_bytes<Sums, 4 + (Sums / 2), 6 + (Sums % 2)>();
    }
  }

  static void multiply_square(const AmxCall& call, bool is_tall, bool is_wide) {
    const auto for_each_sum = [&](auto visit) {
      visit(std::integral_constant<int, 0>());
      if (is_wide) visit(std::integral_constant<int, 1>());
      if (is_tall) visit(std::integral_constant<int, 2>());
      if (is_tall && is_wide) visit(std::integral_constant<int, 3>());
    };
    for_each_sum([&]<class Sums>(Sums) {
      if (!call.adds) return Amx::template zero<Sums::value>();
      Amx::template load<Sums::value>(sums_of<Sums::value>(call), call.sums_stride);
    });
    for (std::int64_t step = 0; step < call.steps; step += side) {
      const std::byte* left = call.left + (4 * step);
      const std::byte* right = call.right + (step * call.step_stride);
      Amx::template load<4>(left, call.left_stride);
      Amx::template load<6>(right, call.step_stride);
      if (is_wide) Amx::template load<7>(right + call.panel_stride, call.step_stride);
      if (is_tall) Amx::template load<5>(left + (side * call.left_stride), call.left_stride);
      for_each_sum([]<class Sums>(Sums) { add<Sums::value>(); });
    }
    for_each_sum([&]<class Sums>(Sums) {
      Amx::template store<Sums::value>(sums_of<Sums::value>(call), call.sums_stride);
    });
  }
};

/// Each group has scales of its own, so its integer sums leave their register, and vectors scale
/// them while AMX works on later groups. Groups take turns between registers 0 to 2 and 3 to 5.
template <class Amx>
class AmxGroups {
 public:
  static void multiply(const AmxCall& call) {
    for (std::int64_t row = 0; row < call.rows; row += side) {
      const std::int64_t rows = std::min(side, call.rows - row);
      if (row == 0 || rows < side) configure(rows);
      for (std::int64_t column = 0; column < call.columns; column += side) {
        AmxCall part = call;
        part.rows = rows;
        part.columns = std::min(side, call.columns - column);
        part.left += row * call.left_stride;
        part.right += column / side * call.panel_stride;
        part.scales += column / side * call.scale_stride;
        part.sums += (row * call.sums_stride) + (4 * column);
        multiply_part(part);
      }
    }
    Amx::release();
  }

 private:
  using Floats [[gnu::vector_size(64)]] = float;
  using Words [[gnu::vector_size(64)]] = std::int32_t;
  using Halves [[gnu::vector_size(32)]] = std::int16_t;
  static constexpr std::int64_t side = AmxConfiguration::side;
  static constexpr std::int64_t group_steps = ir::group_depth / 4;
  /// By so many groups AMX is ahead of the vectors.
  static constexpr std::int64_t lead = 3;

  static void configure(std::int64_t rows) {
    AmxConfiguration configuration;
    for (const int first : {0, 3}) {
      configuration.set(first, rows, side);
      configuration.set(first + 1, rows, group_steps);
      configuration.set(first + 2, group_steps, side);
    }
    Amx::configure(configuration);
  }

  template <int First>
  static void sum_group(const AmxCall& call, std::int64_t group, Words* to) {
    Amx::template zero<First>();
    Amx::template load<First + 1>(call.left + (group * sizeof(RoundedGroup)), call.left_stride);
    Amx::template load<First + 2>(call.right + (group * group_steps * call.step_stride),
                                  call.step_stride);
    Amx::template add_bytes<First, First + 1, First + 2>();
    Amx::template store<First>(reinterpret_cast<std::byte*>(to), sizeof(Words));
  }

  static void scale_group(const AmxCall& call, std::int64_t group, const Words* wholes,
                          Floats* sums) {
    Halves halves;
    std::memcpy(&halves, call.scales + (group * sizeof halves), sizeof halves);
    const auto scales = reinterpret_cast<Floats>(__builtin_convertvector(halves, Words) << 16);
    for (std::int64_t row = 0; row < call.rows; ++row) {
      const auto& left =
          reinterpret_cast<const RoundedGroup*>(call.left + (row * call.left_stride))[group];
      sums[row] +=
          __builtin_convertvector(wholes[row] + left.correction, Floats) * (left.scale * scales);
    }
  }

  static void multiply_part(const AmxCall& call) {
    Words wholes[lead + 1][side];
    Floats sums[side] = {};
    const auto row_bytes = static_cast<std::size_t>(4 * call.columns);
    for (std::int64_t row = 0; call.adds && row < call.rows; ++row)
      std::memcpy(&sums[row], call.sums + (row * call.sums_stride), row_bytes);
    const std::int64_t groups = call.steps / group_steps;
    for (std::int64_t ahead = 0; ahead < groups + lead; ++ahead) {
      if (Words* to = wholes[ahead % (lead + 1)]; ahead < groups)
        ahead % 2 == 0 ? sum_group<0>(call, ahead, to) : sum_group<3>(call, ahead, to);
      if (const std::int64_t group = ahead - lead; group >= 0)
        scale_group(call, group, wholes[group % (lead + 1)], sums);
    }
    for (std::int64_t row = 0; row < call.rows; ++row)
      std::memcpy(call.sums + (row * call.sums_stride), &sums[row], row_bytes);
  }
};

template <class Amx>
inline constexpr AmxKernels amx_kernels{Amx::template run<AmxProduct<Amx, true>::multiply>,
                                        Amx::template run<AmxProduct<Amx, false>::multiply>,
                                        Amx::template run<AmxGroups<Amx>::multiply>};

}  // namespace plait
