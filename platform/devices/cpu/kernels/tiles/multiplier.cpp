#include "platform/devices/cpu/kernels/tiles/multiplier.hpp"

#include <cstring>
#include <vector>

#include "platform/devices/cpu/kernels/tiles/micro_kernel.hpp"

#ifdef __x86_64__
#include "platform/devices/cpu/kernels/tiles/x86_multipliers.hpp"
#elif defined(__aarch64__)
#include "platform/devices/cpu/kernels/tiles/arm_multipliers.hpp"
#endif

namespace plait {
namespace {

using enum DataType;

/// The compiler's own vectors, which become SSE2 or NEON.
template <class Sum, DataType Element>
struct Portable {
  using Vector [[gnu::vector_size(16)]] = Sum;
  using Signed [[gnu::vector_size(16)]] = std::int32_t;
  static constexpr int rows = 4;
  static constexpr int vectors = 2;
  static constexpr DataType element = Element;
  static constexpr bool biased = false;

  static void broadcast(Vector& to, const std::uint32_t* word) {
    Sum value = 0;
    std::memcpy(&value, word, sizeof value);
    to = Vector{value, value, value, value};
  }

  static Vector high_half(Vector words) {
    return reinterpret_cast<Vector>(reinterpret_cast<Signed>(words) >> 16);
  }

  static void accumulate(Vector& sums, const Vector& left, const Vector& right) {
    if constexpr (Element == int16) {
      sums += high_half(left) * high_half(right) + high_half(left << 16) * high_half(right << 16);
    } else {
      sums += left * right;
    }
  }

  template <class Isa, int Rows, int Vectors>
  [[gnu::flatten]] static void run(const MicroCall& call) {
    multiply_panel<Isa, Rows, Vectors>(call);
  }
};

std::vector<Multiplier> find_multipliers() {
  std::vector<Multiplier> found;
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512f")) {
    if (__builtin_cpu_supports("avx512bf16")) {
      found.push_back(multiplier_of<Avx512<float, bf16>>("avx512_bf16"));
      found.back().amx = find_amx;
    }
    if (__builtin_cpu_supports("avx512vnni")) {
      found.push_back(multiplier_of<Avx512<std::uint32_t, int8>>("avx512_int8"));
      found.back().amx = find_amx;
      found.push_back(multiplier_of<Avx512<std::uint32_t, int16>>("avx512_int16"));
    }
    found.push_back(multiplier_of<Avx512<float, fp32>>("avx512_fp32"));
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    found.push_back(multiplier_of<Avx2<float, fp32>>("avx2_fp32"));
    found.push_back(multiplier_of<Avx2<std::uint32_t, int16>>("avx2_int16"));
    found.push_back(multiplier_of<Avx2<std::uint32_t, int32>>("avx2_int32"));
  }
#elif defined(__aarch64__)
  if (has_arm_dot_products()) found.push_back(multiplier_of<ArmDot>("arm_dot_int8"));
#endif
  found.push_back(multiplier_of<Portable<float, fp32>>("portable_fp32"));
  found.push_back(multiplier_of<Portable<std::uint32_t, int16>>("portable_int16"));
  found.push_back(multiplier_of<Portable<std::uint32_t, int32>>("portable_int32"));
  return found;
}

}  // namespace

std::span<const Multiplier> multipliers() {
  static const std::vector<Multiplier> runnable = find_multipliers();
  return runnable;
}

}  // namespace plait
