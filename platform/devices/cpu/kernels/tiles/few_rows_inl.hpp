// Products that use each element of the right operand only a few times, and so pack nothing. They
// widen it in registers, by `Right`. As they read it, they prefetch for the next trip of a loop, or
// else what they will read next.

// Included once for each Highway target.
#if defined(PLAIT_TILES_FEW_ROWS) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_TILES_FEW_ROWS
#undef PLAIT_TILES_FEW_ROWS
#else
#define PLAIT_TILES_FEW_ROWS
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "platform/devices/cpu/kernels/tiles/lanes_inl.hpp"
#include "platform/devices/cpu/kernels/tiles/matrix.hpp"
#include "platform/devices/cpu/kernels/tiles/vector_loops.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::HWY_NAMESPACE {

inline constexpr std::int64_t line_floats = 16;
inline constexpr std::int64_t least_lead_bytes = 4096;
/// For each of 4 rows. They fill half of the registers.
inline constexpr int most_sums_in_row = HWY_TARGET == HWY_AVX3 ? 4 : 2;

/// Gives `Count` vectors 1/`Count` of the lanes each, in which their own lanes are partly added up.
template <int Count>
HWY_INLINE Floats add_neighbours(const Floats* vectors) {
  if constexpr (Count == 1) {
    return vectors[0];
  } else {
#if HWY_TARGET != HWY_SCALAR
    const Floats low = add_neighbours<Count / 2>(vectors);
    const Floats high = add_neighbours<Count / 2>(vectors + (Count / 2));
    return hn::ConcatEven(FloatTag(), high, low) + hn::ConcatOdd(FloatTag(), high, low);
#endif
  }
}

/// The sum of the lanes of each. `totals` has room for a whole vector.
template <int Count>
HWY_INLINE void sum_each(const Floats* vectors, float* totals) {
  if constexpr (Count > lanes) {
    sum_each<Count / 2>(vectors, totals);
    sum_each<Count / 2>(vectors + (Count / 2), totals + (Count / 2));
  } else {
    Floats packed = add_neighbours<Count>(vectors);
#pragma GCC unroll 4
    for (int parts = lanes / Count; parts > 1; parts /= 2) {
      const Floats twice[]{packed, packed};
      packed = add_neighbours < lanes == 1 ? 1 : 2 > (twice);
    }
    hn::StoreU(packed, FloatTag(), totals);
  }
}

template <class Right>
HWY_INLINE Floats load_right(const typename Right::Element* from) {
  return hn::BitCast(FloatTag(), Right::load(from));
}

HWY_INLINE void fetch_far(std::uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(*-int-to-ptr)
}

/// What the loops prefetch begins some way into a right operand. Of one with no gaps, this asks for
/// what lies before that.
HWY_INLINE void fetch_start(const TileCall& call) {
  const Matrix& right = call.inputs[1];
  const bool is_dense = right.row_stride == call.columns || right.column_stride == call.depth;
  if (call.prefetcher != nullptr || !is_dense ||
      call.depth * call.columns * bytes_of(right.type) < 2 * least_lead_bytes)
    return;
  for (std::int64_t at = 0; at < least_lead_bytes; at += 64)
    fetch_far(reinterpret_cast<std::uintptr_t>(right.data) + at);
}

/// The sums of `Rows` by `Columns` results are in registers. A few are kept several times over, so
/// that their additions do not wait for each other.
template <class Right, int Rows, int Columns>
HWY_INLINE void dot_block(const TileCall& call, std::int64_t row, std::int64_t column, bool adds) {
  constexpr int results = std::bit_ceil(unsigned{Rows}) * Columns;
  constexpr int ways = results >= 4 ? 1 : 4 / results;
  const FloatTag d;
  const std::int64_t left_stride = call.inputs[0].row_stride;
  const std::int64_t right_stride = call.inputs[1].column_stride;
  const auto* left = reinterpret_cast<const float*>(call.inputs[0].data) + (row * left_stride);
  using Element = typename Right::Element;
  const auto* right =
      reinterpret_cast<const Element*>(call.inputs[1].data) + (column * right_stride);
  const std::int64_t depth = call.depth;
  Floats sums[ways * results];
#pragma GCC unroll 16
  for (Floats& sum : sums) sum = hn::Zero(d);
  const auto step = [&](std::int64_t k, Floats * to, auto keep) __attribute__((always_inline))
  HWY_ATTR {
    Floats rights[Columns];
#pragma GCC unroll 4
    for (int j = 0; j < Columns; ++j)
      rights[j] = keep(load_right<Right>(right + (j * right_stride) + k));
#pragma GCC unroll 4
    for (int i = 0; i < Rows; ++i) {
      Floats factor = keep(hn::LoadU(d, left + (i * left_stride) + k));
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
      asm("" : "+v"(factor.raw));  // Or g++ would load it again for each column.
#endif
#pragma GCC unroll 4
      for (int j = 0; j < Columns; ++j)
        to[(i * Columns) + j] = hn::MulAdd(factor, rights[j], to[(i * Columns) + j]);
    }
  };
  const auto whole = [](Floats x) HWY_ATTR { return x; };
  std::int64_t k = 0;
  constexpr std::int64_t stride = std::max(ways * lanes, line_floats);
  constexpr int fetches = std::max(Columns / 2, 1);
  const auto sweep = [&](auto fetch) __attribute__((always_inline)) HWY_ATTR {
    for (; k + stride <= depth; k += stride) {
      fetch();
#pragma GCC unroll 4
      for (int i = 0; i < stride / lanes; ++i)
        step(k + (i * lanes), sums + (i % ways * results), whole);
    }
  };
  if (call.prefetcher != nullptr || row > 0) {
    Prefetcher::Lines ahead =
        Prefetcher::take(row == 0 ? call.prefetcher : nullptr, depth / stride * fetches, right);
    sweep([&]() HWY_ATTR {
#pragma GCC unroll 2
      for (int i = 0; i < fetches; ++i) ahead.fetch_two();
    });
  } else {
    // Memory is fastest if it is asked in order, and columns with no gaps between them allow that.
    constexpr std::int64_t bytes = stride * sizeof(Element);
    constexpr std::int64_t lines = divide_up(Columns * bytes, 64);
    constexpr std::int64_t most_lines = std::max<std::int64_t>(lines, Columns);
    const bool is_dense = right_stride == depth;
    const std::int64_t column_bytes = right_stride * sizeof(Element);
    const std::int64_t apart = is_dense ? 64 : column_bytes;
    std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(right) +
                           (is_dense ? std::max(Columns * column_bytes, least_lead_bytes)
                                     : 2 * Columns * column_bytes);
    sweep([&]() HWY_ATTR {
#pragma GCC unroll 4
      for (int i = 0; i < most_lines; ++i) {
        if (i < lines || !is_dense) fetch_far(ahead + (i * apart));
      }
      ahead += is_dense ? Columns * bytes : bytes;
    });
  }
  for (; k + lanes <= depth; k += lanes) step(k, sums, whole);
  if (k < depth) {
    const auto counted = hn::FirstN(d, k + lanes - depth);
    step(depth - lanes, sums, [&](Floats x) HWY_ATTR { return hn::IfThenZeroElse(counted, x); });
  }
#pragma GCC unroll 4
  for (int i = results; i < ways * results; ++i) sums[i % results] = sums[i % results] + sums[i];
  float totals[std::max<std::int64_t>(results, lanes)];
  sum_each<results>(sums, totals);
#pragma GCC unroll 4
  for (int i = 0; i < Rows; ++i) {
    float* to =
        reinterpret_cast<float*>(call.output.data) + ((row + i) * call.output.row_stride) + column;
    float* own = totals + (i * Columns);
#pragma GCC unroll 4
    for (int j = 0; adds && j < Columns; ++j) own[j] += to[j];
    std::memcpy(to, own, Columns * sizeof(float));
  }
}

template <class Right, int Columns>
HWY_INLINE void dot_columns(const TileCall& call, std::int64_t column, bool adds) {
  std::int64_t row = 0;
  for (; row + 4 <= call.rows; row += 4) dot_block<Right, 4, Columns>(call, row, column, adds);
  if (row + 3 == call.rows) return dot_block<Right, 3, Columns>(call, row, column, adds);
  if (row + 2 == call.rows) return dot_block<Right, 2, Columns>(call, row, column, adds);
  if (row < call.rows) dot_block<Right, 1, Columns>(call, row, column, adds);
}

/// Calls `work` with the lanes of the right operand's type.
template <class Work>
HWY_INLINE void with_right_lanes(const TileCall& call, Work work) {
  if (call.inputs[1].type == DataType::fp32) return work(WordLanes());
  call.inputs[1].type == DataType::bf16 ? work(Bf16Lanes()) : work(Fp16Lanes());
}

inline void multiply_by_dots(const TileCall& given, bool adds) {
  fetch_start(given);
  with_right_lanes(given, [&]<class Right>(Right) HWY_ATTR {
    const TileCall call = given;
    std::int64_t column = 0;
    for (; column + most_sums_in_row <= call.columns; column += most_sums_in_row)
      dot_columns<Right, most_sums_in_row>(call, column, adds);
    for (; column < call.columns; ++column) dot_columns<Right, 1>(call, column, adds);
  });
}

/// Works from `column` for as long as `Vectors` fit, and returns where it ended.
template <class Right, int Rows, int Vectors>
HWY_INLINE std::int64_t combine_columns(const TileCall& call, std::int64_t column, bool adds) {
  const FloatTag d;
  const Matrix& factors = call.inputs[0];
  constexpr int fetches = Vectors / 2;
  const std::int64_t lead = call.prefetcher != nullptr ? 0
                                                       : few_rows_lead * call.inputs[1].row_stride *
                                                             bytes_of(call.inputs[1].type);
  for (; column + (Vectors * lanes) <= call.columns; column += Vectors * lanes) {
    const auto* left = reinterpret_cast<const float*>(factors.data);
    const auto* right =
        reinterpret_cast<const typename Right::Element*>(call.inputs[1].data) + column;
    Floats sums[Vectors * Rows];
#pragma GCC unroll 16
    for (Floats& sum : sums) sum = hn::Zero(d);
    const auto step = [&]() HWY_ATTR {
      Floats rights[Vectors];
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) rights[j] = load_right<Right>(right + (j * lanes));
#pragma GCC unroll 4
      for (int i = 0; i < Rows; ++i) {
        float value = 0;  // An input need not be aligned.
        std::memcpy(&value, left + (i * factors.row_stride), sizeof value);
        const Floats factor = hn::Set(d, value);
#pragma GCC unroll 4
        for (int j = 0; j < Vectors; ++j)
          sums[(Vectors * i) + j] = hn::MulAdd(factor, rights[j], sums[(Vectors * i) + j]);
      }
      left += factors.column_stride;
#pragma GCC unroll 4
      for (std::size_t at = 0; at < Vectors * lanes * sizeof *right; at += 64)
        fetch_far(reinterpret_cast<std::uintptr_t>(right) + lead + at);
      right += call.inputs[1].row_stride;
    };
    Prefetcher::Lines ahead = Prefetcher::take(call.prefetcher, call.depth / 2 * fetches, right);
    for (std::int64_t pairs = call.depth / 2; pairs > 0; --pairs) {
#pragma GCC unroll 2
      for (int i = 0; i < fetches; ++i) ahead.fetch_two();
      step();
      step();
    }
    if (call.depth % 2 != 0) step();
#pragma GCC unroll 16
    for (int i = 0; i < Vectors * Rows; ++i) {
      float* to = reinterpret_cast<float*>(call.output.data) +
                  (i / Vectors * call.output.row_stride) + column + (i % Vectors * lanes);
      hn::StoreU(adds ? hn::LoadU(d, to) + sums[i] : sums[i], d, to);
    }
  }
  return column;
}

template <class Right, int Rows>
HWY_INLINE void combine_rows(const TileCall call, bool adds) {
  std::int64_t column = 0;
  if constexpr (most_sums_in_row == 4) column = combine_columns<Right, Rows, 4>(call, column, adds);
  combine_columns<Right, Rows, 2>(call, column, adds);
}

inline void multiply_few_rows(const TileCall& call, bool adds) {
  fetch_start(call);
  with_right_lanes(call, [&]<class Right>(Right) HWY_ATTR {
    if (call.rows == 4) return combine_rows<Right, 4>(call, adds);
    if (call.rows == 3) return combine_rows<Right, 3>(call, adds);
    call.rows == 2 ? combine_rows<Right, 2>(call, adds) : combine_rows<Right, 1>(call, adds);
  });
}

}  // namespace plait::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
