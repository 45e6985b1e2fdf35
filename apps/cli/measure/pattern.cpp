#include "apps/cli/measure/pattern.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

namespace plait {
namespace {

static_assert(std::endian::native == std::endian::little, "an element is a word's first bytes");

constexpr std::size_t period = 10007;

/// Holds every integer type, and the sum of any number of ranks.
__extension__ using Wide = __int128;

std::uint64_t scramble(std::uint64_t stream, std::uint64_t index) {
  std::uint64_t bits = (stream << 32U) + index + 1;
  for (int round = 0; round < 3; ++round) {
    bits *= 0x9e37'79b9'7f4a'7c15U;
    bits ^= bits >> 29U;
  }
  return bits;
}

/// The bits of the nearest float of `type`, ties to even. `value` is zero or normal in that type.
std::uint64_t encode_float(double value, DataType type) {
  if (value == 0) return 0;
  const int width = 8 * static_cast<int>(size_of(type));
  const int fraction_bits = width - 1 - traits_of(type).exponent_bits;
  const int bias = (1 << (traits_of(type).exponent_bits - 1)) - 1;
  const int exponent = std::ilogb(value);
  const auto significand = static_cast<std::uint64_t>(
      std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
  // The significand's leading one, and any carry from rounding, add to the exponent field.
  const std::uint64_t magnitude =
      (static_cast<std::uint64_t>(exponent + bias - 1) << fraction_bits) + significand;
  return magnitude | static_cast<std::uint64_t>(value < 0) << (width - 1);
}

/// No partial result of a float reduction is larger, and the type holds all whole numbers up to it.
int largest_result(DataType type) {
  return 1 << std::min(traits_of(type).bits - traits_of(type).exponent_bits,
                       is_half(type) ? 8 : 16);
}

/// How many ranks contribute at one index. With all of many ranks, a float sum or product would
/// outgrow the exact range, and `and` and `or` would give the same result everywhere.
int contributors(const Workload& workload) {
  const Op op = workload.op;
  if (op == Op::bit_and || op == Op::bit_or) return std::min(workload.ranks, 3);
  if (!is_float(workload.type) || op == Op::min || op == Op::max) return workload.ranks;
  return std::min(workload.ranks, op == Op::prod ? 5 : std::min(32, largest_result(workload.type)));
}

Wide integer_from(std::uint64_t bits, DataType type) {
  const std::size_t unused = 64 - 8 * size_of(type);
  if (!is_signed(type)) return bits >> unused;
  return static_cast<std::int64_t>(bits) >> unused;
}

/// A rank's input to a reduction. Those that do not contribute give the neutral element.
Wide operand(const Workload& workload, int rank, std::size_t index) {
  const Op op = workload.op;
  const auto turn = static_cast<int>((rank + index) % workload.ranks);
  if (turn >= contributors(workload)) {
    if (op == Op::bit_and) return -1;
    return op == Op::prod ? 1 : 0;
  }
  const std::uint64_t bits = scramble(rank, index);
  if (!is_float(workload.type)) {
    // A product of even numbers soon wraps to zero.
    return integer_from(bits, workload.type) | (op == Op::prod ? 1 : 0);
  }
  int limit = largest_result(workload.type);
  if (op == Op::sum || op == Op::avg) limit /= contributors(workload);
  // Powers of two are exact even in a type that cannot hold five factors of 3.
  if (op == Op::prod) limit = limit >= 3 * 3 * 3 * 3 * 3 ? 3 : 2;
  const Wide magnitude = 1 + (bits >> 1U) % limit;
  return bits % 2 == 0 ? magnitude : -magnitude;
}

Wide combine(Op op, Wide left, Wide right) {
  switch (op) {
    case Op::sum:
    case Op::avg:
      break;
    case Op::prod:
      return static_cast<std::int64_t>(static_cast<std::uint64_t>(left) *
                                       static_cast<std::uint64_t>(right));
    case Op::min:
      return std::min(left, right);
    case Op::max:
      return std::max(left, right);
    case Op::bit_and:
      return left & right;
    case Op::bit_or:
      return left | right;
    case Op::bit_xor:
      return left ^ right;
  }
  return left + right;
}

std::uint64_t encode(Wide value, int divisor, DataType type) {
  if (is_float(type)) return encode_float(static_cast<double>(value) / divisor, type);
  return static_cast<std::uint64_t>(value / divisor);
}

std::uint64_t element(const Workload& workload, int source, std::size_t index) {
  if (!workload.reducing()) return scramble(source, index);
  if (source != Pattern::reduced) return encode(operand(workload, source, index), 1, workload.type);
  Wide result = operand(workload, 0, index);
  for (int rank = 1; rank < workload.ranks; ++rank) {
    result = combine(workload.op, result, operand(workload, rank, index));
  }
  return encode(result, workload.op == Op::avg ? workload.ranks : 1, workload.type);
}

}  // namespace

const std::vector<std::byte>& Pattern::period_of(int source) {
  std::vector<std::byte>& bytes = periods_[source];
  if (bytes.empty()) {
    const std::size_t width = size_of(workload_.type);
    bytes.resize(period * width);
    for (std::size_t index = 0; index < period; ++index) {
      const std::uint64_t bits = element(workload_, source, index);
      std::memcpy(&bytes[index * width], &bits, width);
    }
  }
  return bytes;
}

template <class Byte, class Visit>
void Pattern::for_each_period(std::span<Byte> memory, int source, std::size_t first, Visit visit) {
  const std::vector<std::byte>& expected = period_of(source);
  for (std::size_t skip = first % period * size_of(workload_.type); !memory.empty(); skip = 0) {
    const std::size_t bytes = std::min(memory.size(), expected.size() - skip);
    visit(memory.first(bytes), &expected[skip]);
    memory = memory.subspan(bytes);
  }
}

void Pattern::fill(std::span<std::byte> memory, int source, std::size_t first) {
  for_each_period(memory, source, first, [](std::span<std::byte> part, const std::byte* expected) {
    std::memcpy(part.data(), expected, part.size());
  });
}

void Pattern::spoil(std::span<std::byte> memory, int source, std::size_t first) {
  for_each_period(memory, source, first, [](std::span<std::byte> part, const std::byte* expected) {
    std::transform(expected, expected + part.size(), part.begin(), [](std::byte b) { return ~b; });
  });
}

std::size_t Pattern::count_wrong(std::span<const std::byte> memory, int source, std::size_t first) {
  const std::size_t width = size_of(workload_.type);
  std::size_t wrong = 0;
  for_each_period(memory, source, first, [&](auto part, const std::byte* expected) {
    if (std::memcmp(part.data(), expected, part.size()) == 0) return;
    for (std::size_t at = 0; at < part.size(); at += width) {
      if (std::memcmp(&part[at], expected + at, width) != 0) ++wrong;
    }
  });
  return wrong;
}

std::size_t Pattern::safe_repeats() const {
  const Op op = workload_.op;
  if (!workload_.reducing() || !is_float(workload_.type) || workload_.ranks == 1 || op == Op::min ||
      op == Op::max) {
    return std::numeric_limits<std::size_t>::max();
  }
  // Each further sum multiplies a value by at most the rank count, an average divides it by at most
  // that, and a product raises it to that power.
  const double largest_exponent = (1 << (traits_of(workload_.type).exponent_bits - 1)) - 1;
  const double first_exponent = std::log2(op == Op::prod ? std::pow(3, contributors(workload_))
                                                         : largest_result(workload_.type));
  const double room = op == Op::prod ? std::log2(largest_exponent / first_exponent)
                                     : largest_exponent - first_exponent;
  return 1 + static_cast<std::size_t>(room / std::log2(workload_.ranks));
}

}  // namespace plait
