#pragma once

// What NVRTC knows with no header, as far as Plait's kernels use it. `__shared__` is left out,
// since they have only the dynamic kind.

#include "host_calls.hpp"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __noinline__ __attribute__((noinline))
#define __forceinline__ inline
#define __builtin_assume(holds) ((holds) ? void() : __builtin_trap())

#define threadIdx (plait::stand_in::place.thread)
#define blockIdx (plait::stand_in::place.block)
#define blockDim (plait::stand_in::place.block_size)
#define gridDim (plait::stand_in::place.grid_size)

using size_t = unsigned long;
constexpr int warpSize = 32;

#define PLAIT_VECTORS(name, T)                               \
  struct alignas(2 * sizeof(T)) name##2 {                    \
    T x, y;                                                  \
  };                                                         \
  struct alignas(4 * sizeof(T)) name##4 {                    \
    T x, y, z, w;                                            \
  };                                                         \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
PLAIT_VECTORS(int, int)
PLAIT_VECTORS(uint, unsigned)
PLAIT_VECTORS(float, float)

#define __syncthreads() void(plait::stand_in::meet_block(__COUNTER__, false))
#define __syncthreads_or(vote) int(plait::stand_in::meet_block(__COUNTER__, vote) != 0)
inline void __syncwarp(unsigned mask = ~0U) { plait::stand_in::meet_warp(mask); }
inline void __threadfence() { __sync_synchronize(); }
inline void __threadfence_system() { __sync_synchronize(); }

inline unsigned __ballot_sync(unsigned mask, int vote) {
  return plait::stand_in::ballot(mask, vote);
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

// As CUDA's overloads do, these take a narrow integer as an int.
template <class T>
auto __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
  union {
    unsigned long long bits;
    decltype(+value) number;
  } both{};
  both.number = value;
  both.bits =
      plait::stand_in::shuffle(mask, both.bits, (threadIdx.x & 31 & -width) | (lane & (width - 1)));
  return both.number;
}
template <class T>
auto __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
  const int own = threadIdx.x % 32;
  return __shfl_sync(mask, value, (own ^ bits) > (own | (width - 1)) ? own : own ^ bits);
}
template <class T>
auto __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = 32) {
  const unsigned own = threadIdx.x % width;
  return __shfl_sync(mask, value, own < distance ? own : own - distance, width);
}
template <class T>
auto __shfl_down_sync(unsigned mask, T value, unsigned distance, int width = 32) {
  const unsigned own = threadIdx.x % width;
  return __shfl_sync(mask, value, own + distance < width ? own + distance : own, width);
}

// One thread runs at a time.
#define PLAIT_ATOMIC(name, T, result, ...)                                                      \
  __attribute__((no_sanitize("kernel-address"))) inline T name(T* at, ##__VA_ARGS__, T value) { \
    plait::stand_in::check_atomic(at, sizeof(T));                                               \
    const T old = *at;                                                                          \
    *at = result;                                                                               \
    return old;                                                                                 \
  }
#define PLAIT_INTEGER_ATOMICS(T)                        \
  PLAIT_ATOMIC(atomicAdd, T, old + value)               \
  PLAIT_ATOMIC(atomicExch, T, value)                    \
  PLAIT_ATOMIC(atomicOr, T, old | value)                \
  PLAIT_ATOMIC(atomicMin, T, value < old ? value : old) \
  PLAIT_ATOMIC(atomicMax, T, value > old ? value : old) \
  PLAIT_ATOMIC(atomicCAS, T, old == wanted ? value : old, T wanted)
PLAIT_INTEGER_ATOMICS(int)
PLAIT_INTEGER_ATOMICS(unsigned)
PLAIT_INTEGER_ATOMICS(unsigned long long)
PLAIT_ATOMIC(atomicCAS, unsigned short, old == wanted ? value : old, unsigned short wanted)
PLAIT_ATOMIC(atomicAdd, float, old + value)
PLAIT_ATOMIC(atomicAdd, double, old + value)
PLAIT_ATOMIC(atomicExch, float, value)

template <class T>
T __ldg(const T* at) {
  return *at;
}

#define PLAIT_SAME_BITS(name, From, To) \
  inline To name(From value) { return __builtin_bit_cast(To, value); }
PLAIT_SAME_BITS(__float_as_uint, float, unsigned)
PLAIT_SAME_BITS(__float_as_int, float, int)
PLAIT_SAME_BITS(__uint_as_float, unsigned, float)
PLAIT_SAME_BITS(__int_as_float, int, float)
PLAIT_SAME_BITS(__double_as_longlong, double, long long)
PLAIT_SAME_BITS(__longlong_as_double, long long, double)

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __clz(int bits) { return bits == 0 ? 32 : __builtin_clz(bits); }
inline int __clzll(long long bits) { return bits == 0 ? 64 : __builtin_clzll(bits); }
inline unsigned __umulhi(unsigned a, unsigned b) { return 1ULL * a * b >> 32; }

#define PLAIT_ORDER(T)                             \
  inline T min(T a, T b) { return b < a ? b : a; } \
  inline T max(T a, T b) { return b > a ? b : a; }
PLAIT_ORDER(int)
PLAIT_ORDER(unsigned)
PLAIT_ORDER(long long)
PLAIT_ORDER(unsigned long long)

#define PLAIT_UNARY(name)          \
  extern "C" double name(double);  \
  extern "C" float name##f(float); \
  inline float name(float x) { return name##f(x); }
#define PLAIT_BINARY(name)                \
  extern "C" double name(double, double); \
  extern "C" float name##f(float, float); \
  inline float name(float x, float y) { return name##f(x, y); }
#define PLAIT_FOUR(each, a, b, c, d) each(a) each(b) each(c) each(d)
PLAIT_FOUR(PLAIT_UNARY, exp, exp2, expm1, erf)
PLAIT_FOUR(PLAIT_UNARY, log, log2, log1p, erfc)
PLAIT_FOUR(PLAIT_UNARY, sin, cos, tan, tanh)
PLAIT_FOUR(PLAIT_UNARY, sqrt, fabs, floor, ceil)
PLAIT_FOUR(PLAIT_UNARY, trunc, round, rint, nearbyint)
PLAIT_FOUR(PLAIT_BINARY, pow, fmod, fmin, fmax)
PLAIT_FOUR(PLAIT_BINARY, copysign, atan2, hypot, nextafter)

extern "C" double fma(double, double, double);
extern "C" float fmaf(float, float, float);
extern "C" double ldexp(double, int);
extern "C" float ldexpf(float, int);
extern "C" void* memcpy(void*, const void*, size_t);
extern "C" int printf(const char*, ...);
inline float fma(float a, float b, float c) { return fmaf(a, b, c); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float rsqrtf(float x) { return rsqrt(double(x)); }
inline float rsqrt(float x) { return rsqrtf(x); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __frcp_rn(float x) { return 1 / x; }

#define PLAIT_CLASSES(T)                                      \
  inline bool isnan(T x) { return x != x; }                   \
  inline bool isinf(T x) { return __builtin_isinf(x); }       \
  inline bool isfinite(T x) { return __builtin_isfinite(x); } \
  inline bool signbit(T x) { return __builtin_signbit(x); }
PLAIT_CLASSES(float)
PLAIT_CLASSES(double)

namespace plait::stand_in {

template <class Argument>
constexpr unsigned long bytes_of_argument(void (*)(Argument)) {
  return sizeof(Argument);
}

template <class Argument>
void call_with(void (*kernel)(Argument), const void* argument) {
  kernel(*static_cast<const Argument*>(argument));
}

}  // namespace plait::stand_in

#define PLAIT_STAND_IN_KERNEL(name, most_threads)                                 \
  extern "C" __attribute__((visibility("default")))                               \
  const plait::stand_in::KernelEntry entry_of_##name = {                          \
      [](const void* argument) { plait::stand_in::call_with(::name, argument); }, \
      plait::stand_in::bytes_of_argument(::name), most_threads};
