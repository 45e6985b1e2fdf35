#pragma once

// The instruction sets of x86-64, as `micro_kernel.hpp` describes them.

#include <immintrin.h>

#include <cstring>

#include "platform/devices/cpu/kernels/tiles/micro_kernel.hpp"

#define PLAIT_AVX2 gnu::target("avx2,fma")
#define PLAIT_AVX512 gnu::target("avx512f")

namespace plait {

/// 12 of the 16 registers hold sums.
template <class Sum, DataType Element>
struct Avx2 {
  using Vector [[gnu::vector_size(32)]] = Sum;
  static constexpr int rows = 6;
  static constexpr int vectors = 2;
  static constexpr DataType element = Element;
  static constexpr bool biased = false;

  [[PLAIT_AVX2]] static void broadcast(Vector& to, const std::uint32_t* word) {
    float bits = 0;
    std::memcpy(&bits, word, sizeof bits);
    to = reinterpret_cast<Vector>(_mm256_set1_ps(bits));
  }

  [[PLAIT_AVX2]] static void accumulate(Vector& sums, const Vector& left, const Vector& right) {
    if constexpr (Element == DataType::fp32) {
      sums = _mm256_fmadd_ps(left, right, sums);
    } else if constexpr (Element == DataType::int16) {
      sums += reinterpret_cast<Vector>(
          _mm256_madd_epi16(reinterpret_cast<__m256i>(left), reinterpret_cast<__m256i>(right)));
    } else {
      sums += left * right;
    }
  }

  template <class Isa, int Rows, int Vectors>
  [[PLAIT_AVX2, gnu::flatten]] static void run(const MicroCall& call) {
    multiply_panel<Isa, Rows, Vectors>(call);
  }
};

/// Six rows of four vectors take fewer loads than twelve of two, which is worth a tenth on Ice
/// Lake.
///
/// The dot products of AVX512-BF16 and VNNI are in assembly: around their intrinsics, g++ 12 copies
/// the sums from register to register. `vdpbf16ps` treats subnormals as zero.
template <class Sum, DataType Element>
struct Avx512 {
  using Vector [[gnu::vector_size(64)]] = Sum;
  static constexpr int rows = 6;
  static constexpr int vectors = 4;
  static constexpr DataType element = Element;
  static constexpr bool biased = Element == DataType::int8;

  [[PLAIT_AVX512]] static void broadcast(Vector& to, const std::uint32_t* word) {
    float bits = 0;
    std::memcpy(&bits, word, sizeof bits);
    to = reinterpret_cast<Vector>(_mm512_set1_ps(bits));
  }

  [[PLAIT_AVX512]] static void accumulate(Vector& sums, const Vector& left, const Vector& right) {
    Vector total = sums;
    if constexpr (Element == DataType::fp32) {
      total = _mm512_fmadd_ps(left, right, total);
    } else if constexpr (Element == DataType::bf16) {  // NOLINT(bugprone-branch-clone)
      asm("vdpbf16ps %2, %1, %0" : "+v"(total) : "v"(right), "v"(left));
    } else if constexpr (Element == DataType::int16) {
      asm("vpdpwssd %2, %1, %0" : "+v"(total) : "v"(right), "v"(left));
    } else {
      // %1 is the unsigned operand.
      asm("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(right), "v"(left));
    }
    sums = total;
  }

  template <class Isa, int Rows, int Vectors>
  [[PLAIT_AVX512, gnu::flatten]] static void run(const MicroCall& call) {
    multiply_panel<Isa, Rows, Vectors>(call);
  }
};

}  // namespace plait

#undef PLAIT_AVX2
#undef PLAIT_AVX512
