// Folds of the rows or the columns of a block, in lanes of `T`.

// Included once for each Highway target.
#if defined(PLAIT_TILES_FOLD) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_TILES_FOLD
#undef PLAIT_TILES_FOLD
#else
#define PLAIT_TILES_FOLD
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <type_traits>

#include "platform/devices/cpu/kernels/tiles/elementwise_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::HWY_NAMESPACE {

template <Elementwise Function, class T>
struct Fold {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;

  static HWY_INLINE V identity() {
    using Limits = std::numeric_limits<T>;
    constexpr T most = Limits::has_infinity ? Limits::infinity() : Limits::max();
    constexpr T least = Limits::has_infinity ? -most : Limits::min();
    return hn::Set(D(), Function == Elementwise::add   ? 0
                        : Function == Elementwise::min ? most
                                                       : least);
  }

  static HWY_INLINE V join(V a, V b) { return compute<Function>(a, b); }
  static HWY_INLINE V at(const T* from) { return hn::LoadU(D(), from); }

  /// Four vectors, `step` elements apart. A tree is both faster and more accurate than a chain.
  static HWY_INLINE V join_four(const T* from, std::int64_t step) {
    return join(join(at(from), at(from + step)), join(at(from + 2 * step), at(from + 3 * step)));
  }

  static HWY_INLINE T join_lanes(V totals) {
    if constexpr (Function == Elementwise::add && std::is_integral_v<T>) {
      // For AVX-512, `SumOfLanes` ends in a signed addition, which must not overflow.
      const hn::RebindToUnsigned<D> d;
      std::array<hn::TFromD<decltype(d)>, hn::MaxLanes(d)> numbers;
      hn::StoreU(hn::BitCast(d, totals), d, numbers.data());
      return static_cast<T>(std::reduce(numbers.begin(), numbers.end()));
    } else if constexpr (Function == Elementwise::add) {
      return hn::GetLane(hn::SumOfLanes(D(), totals));
    } else {
      if constexpr (std::is_floating_point_v<T>) {
        if (!hn::AllFalse(D(), hn::IsNaN(totals))) return std::numeric_limits<T>::quiet_NaN();
      }
      return hn::GetLane(Function == Elementwise::min ? hn::MinOfLanes(D(), totals)
                                                      : hn::MaxOfLanes(D(), totals));
    }
  }

  /// `at(column)` gives a vector of the row.
  template <class At>
  static HWY_INLINE T fold_row(std::int64_t columns, At at) {
    const auto four_from = [&](std::int64_t first) HWY_ATTR {
      return join(join(at(first), at(first + lanes)),
                  join(at(first + 2 * lanes), at(first + 3 * lanes)));
    };
    V even =
        hn::IfThenElse(hn::FirstN(D(), lanes - columns % lanes), identity(), at(columns - lanes));
    V odd = identity();
    std::int64_t column = 0;
    for (; column + 8 * lanes <= columns; column += 8 * lanes) {
      even = join(even, four_from(column));
      odd = join(odd, four_from(column + 4 * lanes));
    }
    for (; column + lanes <= columns; column += lanes) odd = join(odd, at(column));
    return join_lanes(join(even, odd));
  }

  static HWY_INLINE const T* row_of(const Matrix& matrix, std::int64_t row) {
    return reinterpret_cast<const T*>(matrix.data) + row * matrix.row_stride;
  }

  /// The CPU's own minimum and maximum are quicker, but lose a NaN. A sum beside them keeps it.
  /// False if there may be one.
  static HWY_INLINE bool find_extreme(const T* from, std::int64_t columns, T& extreme) {
    const auto better = [](V a, V b) HWY_ATTR {
      return Function == Elementwise::min ? hn::Min(a, b) : hn::Max(a, b);
    };
    V best = at(from + columns - lanes);
    V sum = best;
    for (std::int64_t column = 0; column + lanes < columns; column += 2 * lanes) {
      const V first = at(from + column);
      const V second = at(from + std::min(column + lanes, columns - lanes));
      best = better(best, better(first, second));
      sum = sum + (first + second);
    }
    extreme = hn::GetLane(Function == Elementwise::min ? hn::MinOfLanes(D(), best)
                                                       : hn::MaxOfLanes(D(), best));
    return hn::AllFalse(D(), hn::IsNaN(sum));
  }

  static void rows(const TileCall& given) {
    const TileCall call = given;
    for (std::int64_t row = 0; row < call.rows; ++row) {
      const T* from = row_of(call.inputs[0], row);
      T& result = reinterpret_cast<T*>(call.output.data)[row];
      if constexpr (Function != Elementwise::add && std::is_floating_point_v<T>) {
        if (find_extreme(from, call.columns, result)) continue;
      }
      result = fold_row(call.columns,
                        [from](std::int64_t column) HWY_ATTR { return at(from + column); });
    }
  }

  /// Of the products of two inputs, into an output with any stride.
  static void rows_of_products(const TileCall& call) {
    for (std::int64_t row = 0; row < call.rows; ++row) {
      const T* a = row_of(call.inputs[0], row);
      const T* b = row_of(call.inputs[1], row);
      const std::uintptr_t coming = address_of_row(call.inputs[2], row);
      reinterpret_cast<T*>(call.output.data)[row * call.output.row_stride] =
          fold_row(call.columns, [a, b, coming](std::int64_t column) HWY_ATTR {
            prefetch_column(coming, column);
            return at(a + column) * at(b + column);
          });
    }
  }

  static void columns(const TileCall& call) {
    const std::int64_t step = call.inputs[0].row_stride;
    const std::int64_t last = call.columns - lanes;
    auto* totals = reinterpret_cast<T*>(call.output.data);
    // The last vector may overlap the one before, so it stays apart until the end.
    V end = identity();
    for (std::int64_t i = 0; i < last; i += lanes) hn::StoreU(end, D(), totals + i);
    for (std::int64_t row = 0; row < call.rows;) {
      const T* from = reinterpret_cast<const T*>(call.inputs[0].data) + row * step;
      const bool four = row + 4 <= call.rows;
      for (std::int64_t i = 0; i < last; i += lanes) {
        hn::StoreU(join(at(totals + i), four ? join_four(from + i, step) : at(from + i)), D(),
                   totals + i);
      }
      end = join(end, four ? join_four(from + last, step) : at(from + last));
      row += four ? 4 : 1;
    }
    hn::StoreU(end, D(), totals + last);
  }
};

}  // namespace plait::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
