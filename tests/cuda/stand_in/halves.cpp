// fp16 and bf16, apart from the product's own conversions, which they help to test.

#include <bit>
#include <cmath>
#include <cstdint>

#include "tests/cuda/stand_in/kernels/host_calls.hpp"

namespace plait::stand_in {

float widen_half(unsigned short bits) {
  const std::uint32_t magnitude = bits & 0x7fffU;
  if (magnitude > 0x7c00) return std::bit_cast<float>(0x7fffffffU);
  const float value =
      magnitude == 0x7c00 ? INFINITY : std::bit_cast<float>(magnitude << 13U) * 0x1p112F;
  return bits == magnitude ? value : -value;
}

unsigned short narrow(float value, bool is_bf16) {
  if (std::isnan(value)) return 0x7fff;
  const auto to_nearest_even = [](std::uint32_t bits, unsigned dropped) {
    return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1U)) >> dropped;
  };
  if (is_bf16) return to_nearest_even(std::bit_cast<std::uint32_t>(value), 16);
  const unsigned sign = std::signbit(value) ? 0x8000 : 0;
  const float size = std::fabs(value);
  if (size >= 65520) return sign | 0x7c00U;
  if (size < 0x1p-14F) return sign | static_cast<unsigned>(std::nearbyint(size * 0x1p24F));
  return sign | to_nearest_even(std::bit_cast<std::uint32_t>(size * 0x1p-112F), 13);
}

}  // namespace plait::stand_in
