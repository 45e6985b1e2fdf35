#pragma once

// What a move kernel must compute, one element at a time. An element is given as its bits.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>

#include "interfaces/collective/vocabulary.hpp"

namespace plait::reference {

using Bits = std::uint64_t;

/// A float of at most 16 bits, converted by its definition rather than by shifting bits.
struct Half {
  int fraction_bits;
  int least_exponent;  ///< Of a normal number.
  Bits infinity;
  Bits sign_bit;

  [[nodiscard]] float decode(Bits bits) const {
    const Bits magnitude = bits & (sign_bit - 1);
    const Bits one = Bits{1} << fraction_bits;
    const auto exponent = static_cast<int>(magnitude / one);
    float value = std::ldexp(static_cast<float>(magnitude % one + (exponent == 0 ? 0 : one)),
                             std::max(exponent - 1, 0) + least_exponent - fraction_bits);
    if (magnitude > infinity) value = std::numeric_limits<float>::quiet_NaN();
    if (magnitude == infinity) value = std::numeric_limits<float>::infinity();
    return bits == magnitude ? value : -value;
  }

  [[nodiscard]] Bits encode(float value) const {
    if (std::isnan(value)) return infinity + (Bits{1} << (fraction_bits - 1));
    const Bits sign = std::signbit(value) ? sign_bit : 0;
    if (std::isinf(value)) return sign | infinity;
    const int exponent = std::max(std::ilogb(value), least_exponent);
    const float last_places = std::rint(std::ldexp(std::abs(value), fraction_bits - exponent));
    const Bits binades = static_cast<Bits>(exponent - least_exponent) << fraction_bits;
    return sign | std::min(binades + static_cast<Bits>(last_places), infinity);
  }
};

constexpr Half half_of(DataType type) {
  const TypeTraits& traits = traits_of(type);
  const int fraction_bits = traits.bits - 1 - traits.exponent_bits;
  const Bits sign_bit = Bits{1} << (traits.bits - 1);
  return {fraction_bits, 2 - (1 << (traits.exponent_bits - 1)),
          sign_bit - (Bits{1} << fraction_bits), sign_bit};
}

inline constexpr Half fp16 = half_of(DataType::fp16);
inline constexpr Half bf16 = half_of(DataType::bf16);

template <class Decode>
auto reduce_floats(Op op, std::span<const Bits> elements, std::uint32_t divisor, Decode decode) {
  auto result = decode(elements[0]);
  using Float = decltype(result);
  constexpr Float nan = std::numeric_limits<Float>::quiet_NaN();
  for (const Bits bits : elements.subspan(1)) {
    const Float next = decode(bits);
    if (std::isnan(result) || std::isnan(next)) return nan;
    const bool is_less = next < result || (next == result && std::signbit(next));
    const bool is_greater = next > result || (next == result && !std::signbit(next));
    if (op == Op::sum || op == Op::avg) result += next;
    if (op == Op::prod) result *= next;
    if ((op == Op::min && is_less) || (op == Op::max && is_greater)) result = next;
  }
  if (op == Op::avg) result /= static_cast<Float>(divisor);
  return std::isnan(result) ? nan : result;
}

inline Bits reduce_integers(DataType type, Op op, std::span<const Bits> elements,
                            std::uint32_t divisor) {
  const __int128_t modulus = __int128_t{1} << (8 * size_of(type));
  const auto decode = [&](Bits bits) -> __int128_t {
    return is_signed(type) && bits >= modulus / 2 ? bits - modulus : bits;
  };
  __int128_t result = decode(elements[0]);
  for (const Bits bits : elements.subspan(1)) {
    if (op == Op::sum || op == Op::avg) result += decode(bits);
    if (op == Op::prod) result = static_cast<Bits>(static_cast<Bits>(result) * bits);
    if (op == Op::min) result = std::min(result, decode(bits));
    if (op == Op::max) result = std::max(result, decode(bits));
    if (op == Op::bit_and) result &= bits;
    if (op == Op::bit_or) result |= bits;
    if (op == Op::bit_xor) result ^= bits;
  }
  if (op == Op::avg) result /= divisor;
  return static_cast<Bits>(result & (modulus - 1));
}

inline Bits reduce(DataType type, Op op, std::span<const Bits> elements, std::uint32_t divisor) {
  if (elements.size() == 1) return elements[0];
  if (!is_float(type)) return reduce_integers(type, op, elements, divisor);
  const auto fold = [&](auto decode) { return reduce_floats(op, elements, divisor, decode); };
  if (type == DataType::fp64) {
    return std::bit_cast<Bits>(fold([](Bits bits) { return std::bit_cast<double>(bits); }));
  }
  if (type == DataType::fp32) {
    return std::bit_cast<std::uint32_t>(
        fold([](Bits bits) { return std::bit_cast<float>(static_cast<std::uint32_t>(bits)); }));
  }
  const Half half = half_of(type);
  return half.encode(fold([&](Bits bits) { return half.decode(bits); }));
}

}  // namespace plait::reference
