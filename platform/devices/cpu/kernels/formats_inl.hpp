// How elements in memory become numbers to compute with, and back.
//
// A format loads vectors of `Word`, each holding one or more elements of `element_bytes`. `unpack`
// turns a vector of words into an array of vectors of numbers, and `pack` undoes it.

// Included once for each Highway target.
#if defined(PLAIT_KERNELS_FORMATS) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_FORMATS
#undef PLAIT_KERNELS_FORMATS
#else
#define PLAIT_KERNELS_FORMATS
#endif

#include <hwy/highway.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace plait::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Which operand's NaN an instruction passes on varies with the CPU and with the compiler's choice
/// of operand order, so every NaN becomes the same one.
template <class V>
HWY_INLINE V canonical(V numbers) {
  using T = hn::TFromV<V>;
  if constexpr (std::is_floating_point_v<T>) {
    constexpr T nan = std::numeric_limits<T>::quiet_NaN();
    return hn::IfThenElse(hn::IsNaN(numbers), hn::Set(hn::DFromV<V>(), nan), numbers);
  } else {
    return numbers;
  }
}

/// Adds to `bits` what makes dropping its lowest `Dropped` bits round to nearest even.
template <int Dropped, class V>
HWY_INLINE V bias_to_even(V bits) {
  const hn::DFromV<V> d;
  const V is_odd = hn::ShiftRight<Dropped>(bits) & hn::Set(d, 1);
  return bits + hn::Set(d, (1U << (Dropped - 1U)) - 1) + is_odd;
}

/// A type that the CPU computes in.
template <class T>
struct Native {
  using Word = T;
  static constexpr std::size_t element_bytes = sizeof(T);

  template <class V>
  static HWY_INLINE std::array<V, 1> unpack(V words) {
    return {words};
  }

  template <class D, class V>
  static HWY_INLINE V pack(D /*words*/, const std::array<V, 1>& numbers) {
    return canonical(numbers[0]);
  }
};

/// Bytes, for an operation that treats several at once as a `T`.
template <class T>
struct BytesIn : Native<T> {
  static constexpr std::size_t element_bytes = 1;
};

/// Two 16-bit floats in each word, which `Half` converts to and from fp32. Taking the low and the
/// high halves of the words apart needs no shuffle.
template <class Half>
struct HalfPairs {
  using Word = std::uint32_t;
  static constexpr std::size_t element_bytes = 2;

  template <class V>
  static HWY_INLINE auto unpack(V words) {
    return std::array{Half::widen(hn::ShiftLeft<16>(words)),
                      Half::widen(words & hn::Set(hn::DFromV<V>(), 0xFFFF0000))};
  }

  template <class D, class F>
  static HWY_INLINE hn::Vec<D> pack(D d, const std::array<F, 2>& numbers) {
    return hn::OrAnd(hn::ShiftRight<16>(Half::narrow(d, numbers[0])), Half::narrow(d, numbers[1]),
                     hn::Set(d, 0xFFFF0000));
  }
};

/// Converts the bf16 in the high half of each word. Highway's own conversion truncates.
struct HighBf16 {
  template <class V>
  static HWY_INLINE auto widen(V words) {
    return hn::BitCast(hn::RebindToFloat<hn::DFromV<V>>(), words);
  }

  template <class D, class F>
  static HWY_INLINE hn::Vec<D> narrow(D d, F numbers) {
    return bias_to_even<16>(hn::BitCast(d, canonical(numbers)));
  }
};

using Bf16 = HalfPairs<HighBf16>;

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

/// These targets convert fp16 in hardware.
struct Fp16 {
  using Word = std::uint32_t;
  static constexpr std::size_t element_bytes = 2;

  template <class V>
  static HWY_INLINE auto unpack(V words) {
    const hn::RebindToFloat<hn::DFromV<V>> floats;
    const hn::Rebind<hwy::float16_t, hn::DFromV<V>> halves;
    const hn::Half<hn::DFromV<V>> side;
    return std::array{hn::PromoteTo(floats, hn::BitCast(halves, hn::LowerHalf(side, words))),
                      hn::PromoteTo(floats, hn::BitCast(halves, hn::UpperHalf(side, words)))};
  }

  template <class D, class F>
  static HWY_INLINE hn::Vec<D> pack(D d, const std::array<F, 2>& numbers) {
    const hn::Rebind<hwy::float16_t, D> halves;
    const hn::Half<D> side;
    return hn::Combine(d, hn::BitCast(side, hn::DemoteTo(halves, canonical(numbers[1]))),
                       hn::BitCast(side, hn::DemoteTo(halves, canonical(numbers[0]))));
  }
};

#else

/// Converts the fp16 in the high half of each word. Highway's own emulation truncates, and knows
/// neither infinity nor NaN.
struct HighFp16 {
  static constexpr std::uint32_t sign = 0x80000000;
  // Bits of fp32.
  static constexpr std::uint32_t rebias = (127U - 15U) << 23U;
  static constexpr std::uint32_t least_normal = (127U - 14U) << 23U;
  static constexpr std::uint32_t overflow = (127U + 16U) << 23U;

  template <class V>
  static HWY_INLINE auto widen(V words) {
    const hn::DFromV<V> d;
    const hn::RebindToFloat<decltype(d)> floats;
    const V normal = hn::ShiftRight<3>(words & hn::Set(d, ~sign)) + hn::Set(d, rebias);
    // A subnormal, given the least normal exponent, is too large by the implied leading one.
    const V least = hn::Set(d, least_normal);
    const auto subnormal =
        hn::BitCast(floats, normal + hn::Set(d, 1U << 23U)) - hn::BitCast(floats, least);
    const V finite = hn::IfThenElse(normal < least, hn::BitCast(d, subnormal), normal);
    const V special = hn::IfThenZeroElse(normal < hn::Set(d, overflow), hn::Set(d, 0x7F800000));
    return hn::BitCast(floats, hn::OrAnd(finite | special, words, hn::Set(d, sign)));
  }

  template <class D, class F>
  static HWY_INLINE hn::Vec<D> narrow(D d, F numbers) {
    const auto magnitude = hn::Min(hn::BitCast(d, hn::Abs(numbers)), hn::Set(d, overflow));
    const auto normal = hn::ShiftLeft<3>(bias_to_even<13>(magnitude - hn::Set(d, rebias)));
    // The last place of 0.5 is 2^-24, that of a subnormal, so the addition does the rounding.
    const F rounded = hn::Abs(numbers) + hn::Set(hn::DFromV<F>(), 0.5F);
    const auto subnormal = hn::ShiftLeft<16>(hn::BitCast(d, rounded));
    const auto positive = hn::IfThenElse(magnitude < hn::Set(d, least_normal), subnormal, normal);
    return hn::IfThenElse(hn::RebindMask(d, hn::IsNaN(numbers)), hn::Set(d, 0x7E000000),
                          hn::OrAnd(positive, hn::BitCast(d, numbers), hn::Set(d, sign)));
  }
};

using Fp16 = HalfPairs<HighFp16>;

#endif

}  // namespace plait::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
