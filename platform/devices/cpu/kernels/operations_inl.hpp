// The reductions. Each one's `combine` folds a vector of numbers into the running result.

// Included once for each Highway target.
#if defined(PLAIT_KERNELS_OPERATIONS) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_OPERATIONS
#undef PLAIT_KERNELS_OPERATIONS
#else
#define PLAIT_KERNELS_OPERATIONS
#endif

#include <hwy/highway.h>

#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace plait::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

struct Sum {
  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    return a + b;
  }
};

/// A sum that is divided at the end.
struct FloatAverage : Sum {};

struct Product {
  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    return a * b;
  }
};

/// Multiplies both bytes of 16-bit lanes, as x86 has no 8-bit multiplication.
struct BytePairProduct {
  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    const V low_byte = hn::Set(hn::DFromV<V>(), 0xFF);
    return hn::OrAnd(hn::ShiftRight<8>(a) * hn::AndNot(low_byte, b), a * b, low_byte);
  }
};

struct Minimum {
  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    if constexpr (std::is_floating_point_v<hn::TFromV<V>>) {
      // When neither is less, their bits are merged: a NaN stays one, and -0 wins over +0.
      return hn::Or(hn::IfThenZeroElse(b < a, a), hn::IfThenZeroElse(a < b, b));
    } else {
      return hn::Min(a, b);
    }
  }
};

struct Maximum {
  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    if constexpr (std::is_floating_point_v<hn::TFromV<V>>) {
      return hn::Neg(Minimum::combine(hn::Neg(a), hn::Neg(b)));
    } else {
      return hn::Max(a, b);
    }
  }
};

struct BitAnd {
  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    return a & b;
  }
};

struct BitOr {
  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    return a | b;
  }
};

struct BitXor {
  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    return a ^ b;
  }
};

}  // namespace plait::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
