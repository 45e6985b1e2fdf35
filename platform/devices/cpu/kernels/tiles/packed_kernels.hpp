#pragma once

// The kernels of a `PanelMultiplier`, written once for every instruction set. That is a struct
// with:
//
//   Floats, Words            vectors of 32-bit lanes
//   shape_for(Weights)       the rows and the panels whose sums it keeps in registers
//   broadcast(to, word)      fills a vector with one word
//   load_halves(to, from)    widens 16-bit elements, with zeros
//   multiply_add(sums, left, right)
//   multiplies_bf16          whether it has `add_pairs(sums, left, right)`
//   add_bytes<Small>(sums, left, right)
//                            adds four products to each lane. `left` is signed. `right` is from 0
//                            to 15 if it is `Small`, and otherwise any signed byte plus 128
//   byte_offset              128 if `add_bytes` takes the latter as it is, or 0 if it subtracts
//   that sums_small_in_halves     whether small products go to 16-bit sums, for `add_halves(sums)`
//   run<Function>(arguments) calls it from a function that may use its instructions
//
// Vectors pass by reference, because the way to pass one by value depends on the caller's target.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "platform/devices/cpu/kernels/tiles/packed.hpp"

namespace plait {

/// The four formats, and int4 with a byte for each weight.
enum class Weights : std::uint8_t { fp32, bf16, int8, int4, unpacked };

struct BlockShape {
  int rows;
  int panels;
};

/// The sums stay in registers only if every loop over them is unrolled.
template <class Isa, Weights Kind, int Rows, int Panels>
class Block {
 public:
  static void multiply(const BlockCall& given) {
    Block block(given);
    Floats sums[Rows][vectors] = {};
    if constexpr (Panels > 1) prefetch_ends(given);
    if constexpr (Kind <= Weights::bf16) {
      block.add_floats(sums);
    } else {
      for (std::int64_t left = given.steps; left > 0; left -= group_steps) block.add_group(sums);
    }
    if (given.adds) add_rows(sums, {given.sums, given.sums_stride});
    given.epilogue != nullptr ? finish(sums, given)
                              : store_rows(sums, {given.sums, given.sums_stride});
  }

 private:
  using Floats = typename Isa::Floats;
  using Words = typename Isa::Words;
  static constexpr int in_panel = ir::step_bytes / sizeof(Floats);
  static constexpr int vectors = Panels * in_panel;
  static constexpr int group_steps = Kind == Weights::int4 ? 4 : 8;
  static constexpr bool is_small = Kind >= Weights::int4;

  explicit Block(const BlockCall& call) : call_(call) {}

  /// A matrix with an element for each sum.
  struct Place {
    std::byte* first;
    std::int64_t row_bytes;

    [[nodiscard]] std::byte* at(int i) const {
      return first + (i / vectors * row_bytes) + (i % vectors * sizeof(Floats));
    }
  };

  static Place place_in(const Matrix& whole, const BlockCall& call) {
    return {whole.data + (((call.row * whole.row_stride) + call.column) * 4), whole.row_stride * 4};
  }

  // Apart, a function that only prefetches is dropped for having no effect.
  [[gnu::always_inline]] static void prefetch(const Place& place) {
#pragma GCC unroll 24
    for (int i = 0; i < Rows * vectors; i += in_panel) __builtin_prefetch(place.at(i), 1);
  }

  [[gnu::always_inline]] static void prefetch_ends(const BlockCall& call) {
    if (call.epilogue == nullptr) return prefetch({call.sums, call.sums_stride});
    for (const Matrix& addend : call.epilogue->addends) {
      if (addend.row_stride != 0) prefetch(place_in(addend, call));
    }
    prefetch(place_in(call.epilogue->result, call));
  }

  static void add_rows(Floats (&sums)[Rows][vectors], const Place from) {
#pragma GCC unroll 24
    for (int i = 0; i < Rows * vectors; ++i) {
      Floats addend;
      std::memcpy(&addend, from.at(i), sizeof addend);
      sums[i / vectors][i % vectors] += addend;
    }
  }

  static void store_rows(const Floats (&sums)[Rows][vectors], const Place to) {
#pragma GCC unroll 24
    for (int i = 0; i < Rows * vectors; ++i) {
      const Floats total = sums[i / vectors][i % vectors];
      std::memcpy(to.at(i), &total, sizeof total);
    }
  }

  static void finish(Floats (&sums)[Rows][vectors], const BlockCall& call) {
    const PanelEpilogue& epilogue = *call.epilogue;
    for (const Matrix& addend : epilogue.addends) {
      if (addend.data != nullptr) add_rows(sums, place_in(addend, call));
    }
    if (epilogue.rectifies) {
#pragma GCC unroll 24
      for (int i = 0; i < Rows * vectors; ++i) {
        Floats& sum = sums[i / vectors][i % vectors];
        sum = sum < 0 ? Floats{} : sum;
      }
    }
    store_rows(sums, place_in(epilogue.result, call));
  }

  /// Reads the next step.
  void load(Words (&to)[vectors]) {
    __builtin_prefetch(reinterpret_cast<const void*>(call_.ahead), 0, 2);  // NOLINT(*-int-to-ptr)
    call_.ahead += call_.ahead_step;
#pragma GCC unroll 4
    for (int i = 0; i < vectors; ++i)
      std::memcpy(
          &to[i],
          call_.weights + (i / in_panel * call_.weight_stride) + (i % in_panel * sizeof(Words)),
          sizeof(Words));
    call_.weights += ir::step_bytes;
  }

  /// Calls `add(sums, left, right)` with the word at this offset in each row.
  template <class Sums, class Add>
  void for_each_sum(Sums (&sums)[Rows][vectors], std::int64_t offset, const Words (&right)[vectors],
                    Add add) const {
#pragma GCC unroll 6
    for (int row = 0; row < Rows; ++row) {
      Words factor;
      Isa::broadcast(factor, call_.left + (row * call_.left_stride) + offset);
#pragma GCC unroll 4
      for (int i = 0; i < vectors; ++i) add(sums[row][i], factor, right[i]);
    }
  }

  void add_step(Floats (&sums)[Rows][vectors]) {
    const auto multiply_add = [](auto&... operands) { Isa::multiply_add(operands...); };
    Words right[vectors];
    load(right);
    if constexpr (Kind == Weights::fp32) {
      for_each_sum(sums, 0, right, multiply_add);
    } else if constexpr (Isa::multiplies_bf16) {
      for_each_sum(sums, 0, right, [](auto&... operands) { Isa::add_pairs(operands...); });
    } else {
      Words wide[vectors];
#pragma GCC unroll 4
      for (int i = 0; i < vectors; ++i) wide[i] = right[i] << 16;
      for_each_sum(sums, 0, wide, multiply_add);
      call_.left += sizeof(float);
#pragma GCC unroll 4
      for (int i = 0; i < vectors; ++i) wide[i] = right[i] & -65536;
      for_each_sum(sums, 0, wide, multiply_add);
    }
    call_.left += sizeof(float);
  }

  /// Few sums are kept several times over, so that their additions do not wait for each other.
  void add_floats(Floats (&sums)[Rows][vectors]) {
    std::int64_t left = call_.steps;
    if constexpr (constexpr int ways = 4 / (Rows * vectors); ways > 1) {
      Floats parts[ways][Rows][vectors] = {};
      for (; left >= ways; left -= ways) {
#pragma GCC unroll 4
        for (auto& part : parts) add_step(part);
      }
#pragma GCC unroll 4
      for (int i = 0; i < ways * Rows * vectors; ++i)
        sums[i / vectors % Rows][i % vectors] +=
            parts[i / vectors / Rows][i / vectors % Rows][i % vectors];
    }
#pragma GCC unroll 2
    for (; left > 0; --left) add_step(sums);
  }

  void add_group(Floats (&sums)[Rows][vectors]) {
    constexpr bool in_halves = is_small && Isa::sums_small_in_halves;
    const auto add_bytes = [](auto&... operands) {
      Isa::template add_bytes<is_small>(operands...);
    };
    const auto field = [&](Words& to, int row, std::size_t offset) {
      Isa::broadcast(to, call_.left + (row * call_.left_stride) + offset);
    };
    Words wholes[Rows][vectors] = {};
#pragma GCC unroll 24
    for (int i = 0; !in_halves && i < Rows * vectors; ++i)
      field(wholes[i / vectors][i % vectors], i / vectors, offsetof(RoundedGroup, correction));
#pragma GCC unroll 8
    for (int step = 0; step < group_steps; ++step) {
      Words right[vectors];
      load(right);
      if constexpr (Kind == Weights::int4) {
        Words high[vectors];
#pragma GCC unroll 4
        for (int i = 0; i < vectors; ++i) {
          high[i] = (right[i] >> 4) & 0x0F0F0F0F;
          right[i] &= 0x0F0F0F0F;
        }
        for_each_sum(wholes, 16 + (4 * step), high, add_bytes);
      }
      for_each_sum(wholes, 4 * step, right, add_bytes);
    }
    Floats scales[vectors];
    load_scales(scales);
#pragma GCC unroll 24
    for (int i = 0; i < Rows * vectors; ++i) {
      Words& whole = wholes[i / vectors][i % vectors];
      Words word;
      if constexpr (in_halves) {
        Isa::add_halves(whole);
        field(word, i / vectors, offsetof(RoundedGroup, correction));
        whole += word;
      }
      field(word, i / vectors, offsetof(RoundedGroup, scale));
      Isa::multiply_add(
          sums[i / vectors][i % vectors],
          reinterpret_cast<Words>(__builtin_convertvector(whole, Floats)),
          reinterpret_cast<Words>(reinterpret_cast<Floats>(word) * scales[i % vectors]));
    }
    call_.left += sizeof(RoundedGroup);
  }

  void load_scales(Floats (&to)[vectors]) {
#pragma GCC unroll 4
    for (int i = 0; i < vectors; ++i) {
      const std::byte* from =
          call_.scales + (i / in_panel * call_.scale_stride) + (i % in_panel * sizeof(Words) / 2);
      Words wide;
      Isa::load_halves(wide, from);
      to[i] = reinterpret_cast<Floats>(wide << 16);
      if (i % in_panel == 0) __builtin_prefetch(from + (Panels * call_.scale_stride), 0, 2);
    }
    call_.scales += 2 * ir::panel_width;
  }

  BlockCall call_;
};

inline void round_to_groups(const std::byte* row, std::int64_t depth, std::int32_t offset,
                            RoundedGroup* to) {
  // Adding this leaves the nearest integer in a float's last bits.
  constexpr float rounder = 0x1.8p23F;
  for (; depth > 0; depth -= ir::group_depth, row += ir::group_depth * sizeof(float), ++to) {
    std::array<float, ir::group_depth> values;
    if (depth >= ir::group_depth) {
      std::memcpy(values.data(), row, sizeof values);
    } else {
      values.fill(0);
      std::memcpy(values.data(), row, depth * sizeof(float));
    }
    // As integers, a NaN is the largest.
    auto bits = std::bit_cast<std::int32_t>(ir::least_group_magnitude);
    for (const float value : values)
      bits = std::max(bits, std::bit_cast<std::int32_t>(value) & INT32_MAX);
    const auto largest = std::bit_cast<float>(bits);
    const float factor = 127 / largest;
    std::uint32_t sum = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const std::uint32_t whole = std::bit_cast<std::uint32_t>((values[i] * factor) + rounder) -
                                  std::bit_cast<std::uint32_t>(rounder);
      to->values[i] = static_cast<std::int8_t>(whole);
      sum += whole;
    }
    to->scale = largest / 127;
    to->correction = std::isfinite(largest) ? static_cast<std::int32_t>(sum) * -offset : 0;
  }
}

inline void unpack_groups(const std::byte* __restrict from, std::int64_t groups,
                          std::byte* __restrict to) {
  constexpr std::int64_t bytes = 4 * ir::step_bytes;
  for (; groups > 0; --groups, from += bytes, to += 2 * bytes) {
    for (std::int64_t i = 0; i < bytes; ++i) {
      to[i] = from[i] & std::byte{15};
      to[bytes + i] = from[i] >> 4;
    }
  }
}

template <class Isa, Weights Kind>
BlockKernels block_kernels() {
  constexpr BlockShape shape = Isa::shape_for(Kind);
  BlockKernels kernels{.rows = shape.rows,
                       .panels = shape.panels,
                       .offset = Kind == Weights::int8 ? Isa::byte_offset : 8};
  const auto add = [&]<int Panels, int... I>(std::integral_constant<int, Panels>,
                                             std::integer_sequence<int, I...>) {
    if constexpr (Panels <= shape.panels)
      kernels.by_shape[Panels / 2] = {
          Isa::template run<Block<Isa, Kind, I + 1, Panels>::multiply, const BlockCall&>...};
  };
  constexpr auto rows = std::make_integer_sequence<int, shape.rows>();
  add(std::integral_constant<int, 1>(), rows);
  add(std::integral_constant<int, 2>(), rows);
  add(std::integral_constant<int, 4>(), rows);
  return kernels;
}

/// `FloatIsa` serves fp32, and `PairIsa` bf16, so that related instruction sets share their code.
template <class Isa, class FloatIsa = Isa, class PairIsa = FloatIsa>
PanelMultiplier panel_multiplier_of(std::string_view name) {
  return {name,
          {block_kernels<FloatIsa, Weights::fp32>(), block_kernels<PairIsa, Weights::bf16>(),
           block_kernels<Isa, Weights::int8>(), block_kernels<Isa, Weights::int4>()},
          block_kernels<Isa, Weights::unpacked>(),
          PairIsa::multiplies_bf16,
          FloatIsa::template run<round_to_groups, const std::byte*, std::int64_t, std::int32_t,
                                 RoundedGroup*>,
          FloatIsa::template run<unpack_groups, const std::byte*, std::int64_t, std::byte*>};
}

}  // namespace plait
