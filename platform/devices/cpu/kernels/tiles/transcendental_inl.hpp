// exp, log, the functions built on them, and sine and cosine, in fp32.
//
// Each `polynomial` is a minimax fit on the stated interval, weighted by its effect on the result,
// with the constant term first. Nothing here needs `MulAdd` to be fused.

// Included once for each Highway target.
#if defined(PLAIT_TILES_TRANSCENDENTAL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_TILES_TRANSCENDENTAL
#undef PLAIT_TILES_TRANSCENDENTAL
#else
#define PLAIT_TILES_TRANSCENDENTAL
#endif

#include <hwy/highway.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "platform/devices/cpu/kernels/tiles/lanes_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::HWY_NAMESPACE {

inline constexpr float infinite = std::numeric_limits<float>::infinity();
/// ln 2 in two parts. The first is short, so its product with an exponent is exact.
inline constexpr float ln2_high = static_cast<int>(std::numbers::ln2 * 4096) / 4096.0F;
inline constexpr auto ln2_low = static_cast<float>(std::numbers::ln2 - ln2_high);

HWY_INLINE Floats all(float value) { return hn::Set(FloatTag(), value); }

/// Unlike `Min`, this keeps a NaN on every target.
HWY_INLINE Floats at_most(Floats x, float limit) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  return hn::Min(all(limit), x);  // Of a number and a NaN, x86's minimum is the second.
#else
  return hn::IfThenElse(x > all(limit), all(limit), x);
#endif
}

template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return all(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, all(first));
  }
}

/// e^(x + tail) as fraction × 2^exponent, for |x| < 170 and a small tail. A caller can multiply the
/// fraction before it is scaled, and so lose no digits to underflow.
struct Exponential {
  HWY_INLINE explicit Exponential(Floats x, Floats tail = all(0)) {
    // The last place of this number is 1, so adding it rounds to an integer.
    const Floats shifter = all(0x1.8p23F);
    const Floats sum = hn::MulAdd(x, all(std::numbers::log2e_v<float>), shifter);
    whole = sum - shifter;
    const Floats r =
        hn::NegMulAdd(whole, all(ln2_high), x) + hn::NegMulAdd(whole, all(ln2_low), tail);
    // (e^r - 1 - r) / r² for |r| <= ln 2 / 2.
    const Floats rest =
        polynomial(r, 0.49999994F, 0.16666521F, 0.041668296F, 0.008368716F, 0.0013818365F);
    fraction = hn::MulAdd(r * r, rest, r) + all(1);
    shifted = as_words(sum);
    exponent = shifted - as_words(shifter);
  }

  [[nodiscard]] HWY_INLINE Floats scale(Floats value) const {
#if HWY_TARGET == HWY_AVX3
    return {_mm512_maskz_scalef_ps(0xFFFF, value.raw, whole.raw)};
#else
    // In two steps, as 2^exponent itself may be out of range.
    const Words half = as_words(hn::ShiftRight<1>(hn::BitCast(IntTag(), exponent)));
    return value * power_of_two(half) * power_of_two(exponent - half);
#endif
  }

  static HWY_INLINE Floats power_of_two(Words n) {
    return hn::BitCast(FloatTag(), hn::ShiftLeft<23>(n) + as_words(all(1)));
  }

  Floats fraction;
  Words exponent;
  /// The exponent, as floats.
  Floats whole;
  /// Its low bits are the exponent's.
  Words shifted;
};

HWY_INLINE Floats exp_of(Floats x) {
  // Masked softmax inputs are common, and some CPUs are slow to underflow.
  const auto vanishes = x < all(-104);
#if HWY_TARGET == HWY_AVX3
  const Exponential power(at_most(x, 89));
  return {_mm512_maskz_scalef_ps(hn::Not(vanishes).raw, power.fraction.raw, power.whole.raw)};
#else
  // Most results are normal numbers, whose exponent can just be added to. The bits are the same.
  if (HWY_LIKELY(hn::AllTrue(FloatTag(), hn::Or(vanishes, hn::Abs(x) < all(87))))) {
    const Exponential power(x);
    const Words bits = as_words(power.fraction) + hn::ShiftLeft<23>(power.shifted);
    return hn::IfThenZeroElse(vanishes, hn::BitCast(FloatTag(), bits));
  }
  const Exponential power(hn::IfThenZeroElse(vanishes, at_most(x, 89)));
  return hn::IfThenZeroElse(vanishes, power.scale(power.fraction));
#endif
}

HWY_INLINE Floats log_of(Floats x) {
  const auto subnormal = x < all(std::numeric_limits<float>::min());
  const Words bits = as_words(hn::IfThenElse(subnormal, x * all(0x1p23F), x));
  // x = (1 + f) × 2^n, with 1 + f between √½ and √2.
  const Words above_root = bits - as_words(all(std::numbers::sqrt2_v<float> / 2));
  const Ints exponent = hn::ShiftRight<23>(hn::BitCast(IntTag(), above_root));
  const Floats f = hn::BitCast(FloatTag(), bits - hn::ShiftLeft<23>(as_words(exponent))) - all(1);
  const Floats n = hn::ConvertTo(FloatTag(), exponent) - hn::IfThenElseZero(subnormal, all(23));
  // (log(1 + f) - f) / f².
  const Floats rest = polynomial(f, -0.5F, 0.3333333F, -0.25000823F, 0.2000125F, -0.16623317F,
                                 0.14201263F, -0.13160148F, 0.12764892F, -0.07638549F);
  const Floats finite = hn::MulAdd(n, all(ln2_high), f + hn::MulAdd(f * f, rest, n * all(ln2_low)));
  const Floats not_positive =
      hn::IfThenElse(x == all(0), all(-infinite), all(std::numeric_limits<float>::quiet_NaN()));
  return hn::IfThenElse(x > all(0), hn::IfThenElse(x == all(infinite), x, finite), not_positive);
}

HWY_INLINE Floats tanh_of(Floats x) {
  const Floats t = at_most(hn::Abs(x), 10);
  // (tanh t - t) / t³ in t², for t <= 0.625.
  const Floats rest =
      polynomial(t * t, -0.3333328F, 0.13331409F, -0.053736918F, 0.020629836F, -0.005694468F);
  const Exponential power(t + t);
  const Floats sum = hn::MulAdd(power.fraction, Exponential::power_of_two(power.exponent), all(1));
  return hn::CopySignToAbs(
      hn::IfThenElse(t < all(0.625F), hn::MulAdd(t * t * rest, t, t), all(1) - all(2) / sum), x);
}

HWY_INLINE Floats erf_of(Floats x) {
  const Floats t = at_most(hn::Abs(x), 4);
  // erf t / t - 1 in t², for t <= 1.
  const Floats rest = polynomial(t * t, 0.12837917F, -0.37612626F, 0.11283579F, -0.026853347F,
                                 0.005187162F, -0.0007997853F, 7.806903e-05F);
  // log erfc t in t - 1, for 1 <= t <= 4.
  const Exponential complement(polynomial(t - all(1), -1.8496056F, -2.63896F, -0.8432181F,
                                          -0.04104715F, 0.009046319F, -0.0011569681F));
  const Floats far =
      hn::NegMulAdd(complement.fraction, Exponential::power_of_two(complement.exponent), all(1));
  return hn::CopySignToAbs(hn::IfThenElse(t < all(1), hn::MulAdd(rest, t, t), far), x);
}

/// factor / (1 + e^-x), from e^-|x|, which cannot overflow.
HWY_INLINE Floats logistic(Floats x, Floats factor) {
  const Exponential power(hn::Neg(at_most(hn::Abs(x), 120)));
  const auto negative = x < all(0);
  const Floats quotient = hn::IfThenElse(negative, factor * power.fraction, factor) /
                          (all(1) + power.scale(power.fraction));
  return hn::IfThenElse(negative, power.scale(quotient), quotient);
}

HWY_INLINE Floats sigmoid_of(Floats x) { return logistic(x, all(1)); }
HWY_INLINE Floats silu_of(Floats x) { return logistic(x, hn::Neg(at_most(hn::Neg(x), 120))); }

/// max(x, 0) - t Φ(-t), where t = |x|. The usual 1 + erf would cancel for negative x.
HWY_INLINE Floats gelu_of(Floats x) {
  const Floats t = at_most(hn::Abs(x), 15);
  // The square of 12 bits is exact; an error in the exponent would grow a hundredfold.
  const Floats high = hn::BitCast(FloatTag(), as_words(t) & hn::Set(WordTag(), 0xFFFFF000));
  const Exponential bell(high * high * all(-0.5F), (high - t) * (high + t) * all(0.5F));
  // (t + 4) Φ(-t) e^(t²/2) in (t - 4) / (t + 4), for t <= 15.
  const Floats share = t / (t + all(4));
  const Floats ratio = polynomial(hn::MulAdd(share, all(2), all(-1)), 0.75528514F, -0.6078966F,
                                  0.38713637F, -0.18652233F, 0.06040893F, -0.007530612F,
                                  -0.003530173F, 0.0015731589F, 0.00020084588F, -0.00012250456F);
  const Floats tail = bell.scale(share * ratio * bell.fraction);
  return hn::IfThenElse(x < all(0), all(-0.0F), x) - tail;
}

/// Up to this size, `sine_in_doubles` takes a multiple of π from x and loses no digit that matters.
inline constexpr float largest_vector_angle = 0x1p24F;

/// ±sin r, where x = r + nπ and |r| <= π/2. For the cosine, n lies halfway between two integers.
template <bool IsCosine, class V>
HWY_INLINE V sine_in_doubles(V x) {
  const hn::DFromV<V> d;
  const hn::RebindToUnsigned<decltype(d)> bits;
  // π in two parts. The first is short, so its product with n is exact.
  constexpr double pi_high = static_cast<int>(std::numbers::pi * 0x1p26) / 0x1p26;
  constexpr double pi_low = (std::numbers::pi - pi_high) + 1.2246467991473532e-16;
  const V half = hn::Set(d, IsCosine ? 0.5 : 0.0);
  const V shifter = hn::Set(d, 0x1.8p52);
  const V shifted = hn::MulAdd(x, hn::Set(d, std::numbers::inv_pi), half) + shifter;
  const V n = (shifted - shifter) - half;
  const V r = hn::NegMulAdd(n, hn::Set(d, pi_low), hn::NegMulAdd(n, hn::Set(d, pi_high), x));
  // Taylor's series of sin r / r.
  V series = hn::Set(d, 1.0 / 6227020800);
  for (const double factorial : {-39916800.0, 362880.0, -5040.0, 120.0, -6.0, 1.0})
    series = hn::MulAdd(series, r * r, hn::Set(d, 1 / factorial));
  return hn::Xor(r * series, hn::BitCast(d, hn::ShiftLeft<63>(hn::BitCast(bits, shifted))));
}

template <bool IsCosine>
HWY_INLINE Floats sine_of(Floats x) {
  const hn::ScalableTag<double> wide;
  const hn::Rebind<float, decltype(wide)> narrow;
  HWY_ALIGN float values[lanes];
  hn::Store(x, FloatTag(), values);
  const bool has_huge = !hn::AllFalse(FloatTag(), hn::Abs(x) > all(largest_vector_angle));
  HWY_ALIGN float results[lanes];
  for (std::size_t at = 0; at < lanes; at += hn::MaxLanes(wide)) {
    const auto angles = hn::PromoteTo(wide, hn::Load(narrow, values + at));
    hn::Store(hn::DemoteTo(narrow, sine_in_doubles<IsCosine>(angles)), narrow, results + at);
  }
  for (std::size_t at = 0; has_huge && at < lanes; ++at) {
    if (std::abs(values[at]) > largest_vector_angle)
      results[at] = IsCosine ? std::cos(values[at]) : std::sin(values[at]);
  }
  return hn::Load(FloatTag(), results);
}

}  // namespace plait::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
