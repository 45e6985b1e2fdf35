#pragma once

// Elements, and the elementwise operators as interfaces/graph/elementwise.hpp defines them. A
// 16-bit float is computed on as a float, which is its *wide* type.

#include "machine.cuh"

using Index = long long;
using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned;
using uint64 = unsigned long long;
using fp32 = float;
using fp64 = double;
struct fp16 {
  uint16 bits;
};
struct bf16 {
  uint16 bits;
};

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;

template <bool first, class A, class B>
struct Either {
  using Type = A;
};
template <class A, class B>
struct Either<false, A, B> {
  using Type = B;
};

template <class T>
constexpr bool is_half = is_same<T, fp16> || is_same<T, bf16>;
template <class T>
constexpr bool is_real = is_same<T, float> || is_same<T, double>;
template <class T>
constexpr bool has_sign = T(-1) < T(0);
template <class T>
using Wide = typename Either<is_half<T>, float, T>::Type;
/// In which arithmetic on a `T` wraps.
template <class T>
using Wrapping =
    typename Either<is_real<T>, T, typename Either<sizeof(T) == 8, uint64, uint32>::Type>::Type;

template <class T>
inline Wide<T> widen(T x) {
  if constexpr (is_same<T, bf16>) {
    return __uint_as_float(uint32(x.bits) << 16);
  } else if constexpr (is_same<T, fp16>) {
    return widen_fp16(x.bits);
  } else {
    return x;
  }
}

template <class T>
inline uint32 narrow_pair(float low, float high) {
  return is_same<T, bf16> ? narrow_to_bf16(low, high) : narrow_to_fp16(low, high);
}

template <class T>
inline T narrow(Wide<T> x) {
  if constexpr (is_half<T>) {
    return {uint16(narrow_pair<T>(x, 0))};
  } else {
    return x;
  }
}

/// An inexact result has an odd last bit, so that to narrow it further rounds only once in all.
inline float round_to_odd(double x) {
  const float near = float(x);
  if (double(near) == x || x != x) return near;
  return __uint_as_float((__float_as_uint(near) - (fabs(double(near)) > fabs(x) ? 1 : 0)) | 1);
}

template <class To, class From>
inline Wide<To> convert(From x) {
  if constexpr (is_half<To> && sizeof(From) >= 4 && !is_same<From, float>) {
    return round_to_odd(double(x));
  } else if constexpr (is_real<Wide<To>> || !is_real<From>) {
    return Wide<To>(x);
  } else {
    constexpr int bits = 8 * sizeof(To) - (has_sign<To> ? 1 : 0);
    constexpr To most = To(~0ULL >> (64 - bits));
    constexpr To least = To(~most);
    return x != x                              ? To(0)
           : x <= From(least)                  ? least
           : x >= 2 * From(1ULL << (bits - 1)) ? most
                                               : To(x);
  }
}

template <class T>
inline T shuffle_xor(T x, int lanes) {
  using Word = typename Either<(sizeof(T) < 4), int, T>::Type;
  return T(__shfl_xor_sync(~0U, Word(x), lanes));
}

template <class T>
inline void add_atomically(T* to, Wide<T> x) {
  if constexpr (is_real<T>) {
    atomicAdd(to, x);
  } else if constexpr (sizeof(T) >= 4) {
    atomicAdd(reinterpret_cast<Wrapping<T>*>(to), Wrapping<T>(x));
  } else {
    const int shift = int(reinterpret_cast<uint64>(to) % 4) * 8;
    const uint32 mask = (sizeof(T) == 1 ? 0xffU : 0xffffU) << shift;
    uint32* word = reinterpret_cast<uint32*>(reinterpret_cast<char*>(to) - shift / 8);
    for (uint32 seen = *word, expected = ~seen; seen != expected;) {
      expected = seen;
      uint32 sum = seen >> shift;
      if constexpr (is_half<T>) {
        sum = narrow<T>(widen(T{uint16(sum)}) + x).bits;
      } else {
        sum += uint32(x);
      }
      seen = atomicCAS(word, expected, (seen & ~mask) | (sum << shift & mask));
    }
  }
}

namespace op {

// Those that are long stay out of line, or each element of a tile would have a copy.
#define PLAIT_FROM_C(qualifier, name, original)            \
  qualifier float name(float x) { return original##f(x); } \
  __noinline__ inline double name(double x) { return ::original(x); }
PLAIT_FROM_C(inline, exp, exp)
PLAIT_FROM_C(inline, log, log)
PLAIT_FROM_C(inline, sqrt, sqrt)
PLAIT_FROM_C(inline, tanh, tanh)
PLAIT_FROM_C(inline, erf, erf)
PLAIT_FROM_C(inline, erfc, erfc)
PLAIT_FROM_C(inline, round, rint)
PLAIT_FROM_C(inline, floor, floor)
PLAIT_FROM_C(inline, ceil, ceil)
PLAIT_FROM_C(__noinline__ inline, sin, sin)
PLAIT_FROM_C(__noinline__ inline, cos, cos)

__noinline__ inline float pow(float a, float b) { return powf(a, b); }
__noinline__ inline double pow(double a, double b) { return ::pow(a, b); }

/// Its error grows with `x`, to 4e-6 of the result.
inline float quick_exp(float x) { return quick_exp2(x * 1.44269504F); }

template <class T>
inline T neg(T x) {
  return T(-Wrapping<T>(x));
}
template <class T>
inline T abs(T x) {
  if constexpr (is_real<T>) {
    return is_same<T, float> ? T(fabsf(float(x))) : T(fabs(double(x)));
  } else {
    return has_sign<T> && x < 1 ? neg(x) : x;
  }
}
template <class T>
inline T relu(T x) {
  return has_sign<T> && x < T(0) ? T(0) : x;
}
template <class T>
inline T rsqrt(T x) {
  return 1 / sqrt(x);
}
template <class T>
inline T sigmoid(T x) {
  const T small = exp(-abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}
template <class T>
inline bool is_minus_infinity(T x) {
  return x == T(__uint_as_float(0xff800000));
}
inline double gelu(double x) {
  return is_minus_infinity(x) ? -0.0 : x / 2 * erfc(-x / 1.4142135623730951);
}
/// In the tail, erfc magnifies the rounding of its argument, so that is made up for.
inline float gelu(float x) {
  constexpr double factor = -0.70710678118654752;
  const float near = x * float(factor);
  const float rest = fmaf(x, float(factor - float(factor)), fmaf(x, float(factor), -near));
  const float tail = x / 2 * erfc(near);
  return x < -15 ? -0.0F : x < 0 ? fmaf(tail, -2 * near * rest, tail) : tail;
}
template <class T>
inline T silu(T x) {
  return is_minus_infinity(x) ? T(-0.0) : x * sigmoid(x);
}
template <class T>
inline T invert(T x) {
  return T(~x);
}

#define PLAIT_BINARY(name, Result, expression) \
  template <class T>                           \
  inline Result name(T a, T b) {               \
    return Result(expression);                 \
  }
PLAIT_BINARY(add, T, Wrapping<T>(a) + Wrapping<T>(b))
PLAIT_BINARY(sub, T, Wrapping<T>(a) - Wrapping<T>(b))
PLAIT_BINARY(mul, T, Wrapping<T>(a) * Wrapping<T>(b))
PLAIT_BINARY(div, T, a / b)
PLAIT_BINARY(min, T, a < b || a != a ? a : b)
PLAIT_BINARY(max, T, a > b || a != a ? a : b)
PLAIT_BINARY(xdivy, T, a == 0 ? 0 : a / b)
PLAIT_BINARY(xlogy, T, a == 0 ? 0 : a * log(b))
PLAIT_BINARY(equal, uint8, a == b)
PLAIT_BINARY(not_equal, uint8, a != b)
PLAIT_BINARY(less, uint8, a < b)
PLAIT_BINARY(less_equal, uint8, a <= b)
PLAIT_BINARY(greater, uint8, a > b)
PLAIT_BINARY(greater_equal, uint8, a >= b)
PLAIT_BINARY(bitwise_and, T, a& b)
PLAIT_BINARY(bitwise_or, T, a | b)
PLAIT_BINARY(bitwise_xor, T, a ^ b)
PLAIT_BINARY(left_shift, T, uint64(b) < 8 * sizeof(T) ? Wrapping<T>(a) << b : 0)
PLAIT_BINARY(right_shift, T, uint64(b) < 8 * sizeof(T) ? a >> b : a >> (8 * sizeof(T) - 1) >> 1)

inline float min(float a, float b) { return min_or_nan(a, b); }
inline float max(float a, float b) { return max_or_nan(a, b); }

template <class T>
inline T where(uint8 condition, T a, T b) {
  return condition != 0 ? a : b;
}

__noinline__ inline double real_remainder(double a, double b) {
  const double rest = fmod(a, b);
  return rest == 0 ? copysign(0.0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

__noinline__ inline double real_quotient(double a, double b) {
  if (b == 0) return a / b;
  const double rest = fmod(a, b);
  const double nearly_whole = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
  if (nearly_whole == 0) return copysign(0.0, a / b);
  const double below = ::floor(nearly_whole);
  return nearly_whole - below > 0.5 ? below + 1 : below;
}

template <class T>
inline T floor_divide(T a, T b) {
  if constexpr (is_real<T>) {
    return T(real_quotient(a, b));
  } else if constexpr (has_sign<T>) {
    return b == 0 ? T(0) : b == -1 ? neg(a) : T(a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0));
  } else {
    return b == 0 ? T(0) : T(a / b);
  }
}

template <class T>
inline T remainder(T a, T b) {
  if constexpr (is_real<T>) {
    return T(real_remainder(a, b));
  } else {
    return b == 0 ? T(0) : sub(a, mul(floor_divide(a, b), b));
  }
}

inline float multiply_add(float a, float b, float c) { return fmaf(a, b, c); }
inline int multiply_add(int a, int b, int c) { return add(mul(a, b), c); }

}  // namespace op
