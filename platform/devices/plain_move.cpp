#include "platform/devices/plain_move.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <span>

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/elementwise.hpp"
#include "plait/error.hpp"

namespace plait {
namespace {

template <class Real>
Real combine_reals(Op op, Real a, Real b) {
  if (op == Op::sum || op == Op::avg || std::isnan(a) || std::isnan(b)) return a + b;
  if (op == Op::prod) return a * b;
  const bool is_less = a < b || (a == b && std::signbit(a));
  return is_less == (op == Op::min) ? a : b;
}

__int128_t combine_wholes(Op op, __int128_t a, __int128_t b) {
  if (op == Op::prod)
    return __int128_t{static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b)};
  if (op == Op::min) return std::min(a, b);
  if (op == Op::max) return std::max(a, b);
  if (op == Op::bit_and) return a & b;
  if (op == Op::bit_or) return a | b;
  return op == Op::bit_xor ? a ^ b : a + b;
}

template <class Real>
Number reduce_reals(DataType type, Op op, const Move& move, std::size_t offset) {
  const auto read = [&](std::uint32_t source) {
    return static_cast<Real>(load(move.sources[source] + offset, type).real);
  };
  Real result = read(0);
  for (std::uint32_t i = 1; i < move.source_count; ++i) result = combine_reals(op, result, read(i));
  if (op == Op::avg) result /= static_cast<Real>(move.divisor);
  return {.real = std::isnan(result) ? std::numeric_limits<double>::quiet_NaN() : result};
}

Number reduce_wholes(DataType type, Op op, const Move& move, std::size_t offset) {
  const auto read = [&](std::uint32_t source) {
    const std::int64_t whole = load(move.sources[source] + offset, type).whole;
    return is_signed(type) ? __int128_t{whole} : __int128_t{static_cast<std::uint64_t>(whole)};
  };
  __int128_t result = read(0);
  for (std::uint32_t i = 1; i < move.source_count; ++i)
    result = combine_wholes(op, result, read(i));
  if (op == Op::avg) result /= move.divisor;
  return {.whole = static_cast<std::int64_t>(result)};
}

}  // namespace

void plain_move(DataType type, Op op, const Move& move) {
  if (is_bitwise(op) && is_float(type)) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("\"{}\" takes integers, not {}", name_of(op), name_of(type)));
  }
  if (move.bytes == 0) return;
  const std::span destinations(move.destinations, move.destination_count);
  if (move.source_count == 1) {
    for (std::byte* to : destinations) std::memmove(to, move.sources[0], move.bytes);
    return;
  }
  auto* reduce = reduce_wholes;
  if (is_float(type)) reduce = size_of(type) == 8 ? reduce_reals<double> : reduce_reals<float>;
  for (std::size_t offset = 0; offset < move.bytes; offset += size_of(type)) {
    const Number result = reduce(type, op, move, offset);
    for (std::byte* to : destinations) store(to + offset, type, result);
  }
}

}  // namespace plait
