#pragma once

// The instruction sets of x86-64, as `packed_kernels.hpp` describes them. Dot products are in
// assembly: around their intrinsics, g++ 12 copies the sums from register to register.

#include <immintrin.h>

#include "platform/devices/cpu/kernels/tiles/packed_kernels.hpp"

#define PLAIT_AVX2 gnu::target("avx2,fma")
#define PLAIT_AVX512 gnu::target("avx512f,avx512bw,avx512vl")

namespace plait {

struct PanelsOnAvx2 {
  using Floats [[gnu::vector_size(32)]] = float;
  using Words [[gnu::vector_size(32)]] = std::int32_t;
  static constexpr bool multiplies_bf16 = false;
  static constexpr std::int32_t byte_offset = 0;
  static constexpr bool sums_small_in_halves = true;

  static constexpr BlockShape shape_for(Weights kind) {
    return {kind == Weights::fp32   ? 6
            : kind == Weights::bf16 ? 5
            : kind == Weights::int4 ? 2
                                    : 4,
            1};
  }

  [[PLAIT_AVX2]] static void broadcast(Words& to, const std::byte* word) {
    float bits = 0;
    std::memcpy(&bits, word, sizeof bits);
    to = reinterpret_cast<Words>(_mm256_set1_ps(bits));
  }

  [[PLAIT_AVX2]] static void load_halves(Words& to, const std::byte* from) {
    to = reinterpret_cast<Words>(
        _mm256_cvtepu16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
  }

  [[PLAIT_AVX2]] static void multiply_add(Floats& sums, const Words& left, const Words& right) {
    sums = _mm256_fmadd_ps(reinterpret_cast<Floats>(left), reinterpret_cast<Floats>(right), sums);
  }

  /// Two products of whole bytes would saturate, so there the weights' signs go to the left.
  template <bool Small>
  [[PLAIT_AVX2]] static void add_bytes(Words& sums, const Words& left, const Words& right) {
    const auto factors = reinterpret_cast<__m256i>(left);
    Words total = sums;
    if constexpr (Small) {
      const __m256i pairs = _mm256_maddubs_epi16(reinterpret_cast<__m256i>(right), factors);
      asm("vpaddw %1, %0, %0" : "+x"(total) : "x"(pairs));
    } else {
      const auto weights = reinterpret_cast<__m256i>(right ^ static_cast<std::int32_t>(0x80808080));
      auto pairs = reinterpret_cast<Words>(
          _mm256_maddubs_epi16(_mm256_abs_epi8(weights), _mm256_sign_epi8(factors, weights)));
      add_halves(pairs);
      asm("vpaddd %1, %0, %0" : "+x"(total) : "x"(pairs));
    }
    sums = total;
  }

  [[PLAIT_AVX2]] static void add_halves(Words& sums) {
    sums = reinterpret_cast<Words>(
        _mm256_madd_epi16(reinterpret_cast<__m256i>(sums), _mm256_set1_epi16(1)));
  }

  template <auto Function, class... Arguments>
  [[PLAIT_AVX2, gnu::flatten]] static void run(Arguments... arguments) {
    Function(arguments...);
  }
};

/// VNNI on CPUs that lack AVX-512.
struct PanelsOnAvxVnni : PanelsOnAvx2 {
  static constexpr std::int32_t byte_offset = 128;
  static constexpr bool sums_small_in_halves = false;

  static constexpr BlockShape shape_for(Weights kind) { return {kind == Weights::int4 ? 2 : 6, 1}; }

  template <bool Small>
  [[PLAIT_AVX2]] static void add_bytes(Words& sums, const Words& left, const Words& right) {
    Words total = sums;
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(total) : "x"(right), "x"(left));
    sums = total;
  }
};

/// With VNNI. `vdpbf16ps` treats subnormals as zero.
template <bool HasBf16>
struct PanelsOnAvx512 {
  using Floats [[gnu::vector_size(64)]] = float;
  using Words [[gnu::vector_size(64)]] = std::int32_t;
  static constexpr bool multiplies_bf16 = HasBf16;
  static constexpr std::int32_t byte_offset = 128;
  static constexpr bool sums_small_in_halves = false;

  /// Quantized weights need integer sums beside those of floats.
  static constexpr BlockShape shape_for(Weights kind) {
    if (kind == Weights::bf16 && !HasBf16) return {5, 4};
    return {6, kind <= Weights::bf16 ? 4 : kind == Weights::int4 ? 1 : 2};
  }

  [[PLAIT_AVX512]] static void broadcast(Words& to, const std::byte* word) {
    float bits = 0;
    std::memcpy(&bits, word, sizeof bits);
    to = reinterpret_cast<Words>(_mm512_set1_ps(bits));
  }

  [[PLAIT_AVX512]] static void load_halves(Words& to, const std::byte* from) {
    to = reinterpret_cast<Words>(_mm512_maskz_cvtepu16_epi32(
        0xFFFF, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from))));
  }

  [[PLAIT_AVX512]] static void multiply_add(Floats& sums, const Words& left, const Words& right) {
    sums = _mm512_fmadd_ps(reinterpret_cast<Floats>(left), reinterpret_cast<Floats>(right), sums);
  }

  [[PLAIT_AVX512]] static void add_pairs(Floats& sums, const Words& left, const Words& right) {
    Floats total = sums;
    asm("vdpbf16ps %2, %1, %0" : "+v"(total) : "v"(right), "v"(left));
    sums = total;
  }

  template <bool Small>
  [[PLAIT_AVX512]] static void add_bytes(Words& sums, const Words& left, const Words& right) {
    Words total = sums;
    asm("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(right), "v"(left));
    sums = total;
  }

  template <auto Function, class... Arguments>
  [[PLAIT_AVX512, gnu::flatten]] static void run(Arguments... arguments) {
    Function(arguments...);
  }
};

}  // namespace plait

#undef PLAIT_AVX2
#undef PLAIT_AVX512
