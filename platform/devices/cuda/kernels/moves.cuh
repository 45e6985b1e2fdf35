#pragma once

// Reduces a move's sources into its destinations, with the bits that move_kernel.hpp specifies.

#include "machine.cuh"

namespace moves {

enum class Op : unsigned { sum, prod, min, max, avg, bit_and, bit_or, bit_xor };

/// moves.cpp has the same struct.
struct Move {
  unsigned long long count;
  Op op;
  unsigned divisor;
  unsigned source_count;
  unsigned destination_count;
  /// The low bits of all operands' addresses.
  unsigned long long misalignment;
  /// The sources, and then the destinations.
  char* operands[128];
};

template <class To, class From>
inline To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class Real>
struct Reals {
  using Wide = Real;

  static Real combine(Op op, Real a, Real b) {
    if (op == Op::prod) return a * b;
    if ((op != Op::min && op != Op::max) || a != a || b != b) return a + b;
    const bool is_less = a < b || (a == b && same_bits<int>(static_cast<float>(a)) < 0);
    return is_less == (op == Op::min) ? a : b;
  }
  static Real divide(Real sum, unsigned divisor) { return sum / static_cast<Real>(divisor); }
};

struct Fp64 : Reals<double> {
  using Stored = unsigned long long;
  static double widen(Stored bits) { return same_bits<double>(bits); }
  static Stored narrow(double x) { return x != x ? 0x7ff8ULL << 48 : same_bits<Stored>(x); }
};

struct Fp32 : Reals<float> {
  using Stored = unsigned;
  static float widen(Stored bits) { return same_bits<float>(bits); }
  static Stored narrow(float x) { return x != x ? 0x7fc00000U : same_bits<Stored>(x); }
};

struct Fp16 : Reals<float> {
  using Stored = unsigned short;
  static float widen(Stored bits) { return widen_fp16(bits); }
  static Stored narrow(float x) { return x != x ? 0x7e00U : narrow_to_fp16(x, 0); }
};

struct Bf16 : Reals<float> {
  using Stored = unsigned short;
  static float widen(Stored bits) { return same_bits<float>(static_cast<unsigned>(bits) << 16); }
  static Stored narrow(float x) { return x != x ? 0x7fc0U : narrow_to_bf16(x, 0); }
};

/// `Modular` is unsigned, and at least as wide.
template <class Whole, class Modular>
struct Wholes {
  using Stored = Whole;
  using Wide = Whole;

  static Whole widen(Whole x) { return x; }
  static Whole narrow(Whole x) { return x; }
  static Whole combine(Op op, Whole a, Whole b) {
    if (op == Op::sum) return static_cast<Modular>(a) + static_cast<Modular>(b);
    if (op == Op::prod) return static_cast<Modular>(a) * static_cast<Modular>(b);
    if (op == Op::min || op == Op::max) return (a < b) == (op == Op::min) ? a : b;
    return op == Op::bit_and ? a & b : op == Op::bit_or ? a | b : a ^ b;
  }
  static Whole divide(Whole x, unsigned) { return x; }
};

/// An average of integers, whose sum must not overflow: it is `high` times 2^32, plus `low`.
template <class Whole>
struct Averages {
  using Stored = Whole;
  struct Wide {
    long long high;
    unsigned long long low;
  };

  static Wide widen(Whole x) {
    const auto bits = static_cast<unsigned long long>(x);
    const auto high = static_cast<long long>(bits >> 32);
    return {Whole(-1) < Whole(1) ? static_cast<int>(high) : high, bits & 0xffffffffU};
  }
  static Whole narrow(Wide x) { return x.low; }
  static Wide combine(Op, Wide a, Wide b) { return {a.high + b.high, a.low + b.low}; }
  /// The quotient is all in `low`.
  static Wide divide(Wide sum, unsigned divisor) {
    long long high = sum.high + static_cast<long long>(sum.low >> 32);
    auto low = static_cast<unsigned>(sum.low);
    const bool is_negative = high < 0;
    if (is_negative) {
      high = ~high + (low == 0 ? 1 : 0);
      low = 0U - low;
    }
    const auto top = static_cast<unsigned long long>(high);
    const unsigned long long size = (top / divisor << 32) + ((top % divisor << 32 | low) / divisor);
    return {0, is_negative ? 0 - size : size};
  }
};

template <class Stored, int lanes>
struct alignas(sizeof(Stored) * lanes) Pack {
  Stored lane[lanes];
};

template <class Value, bool is_aligned>
inline Value load(const char* from) {
  if constexpr (is_aligned) return *reinterpret_cast<const Value*>(from);
  Value value;
  memcpy(&value, from, sizeof value);
  return value;
}

/// This thread's share of the packs from `first` until `end`.
template <class Type, int lanes, bool is_aligned>
inline void reduce_packs(const Move& move, unsigned long long first, unsigned long long end) {
  using Value = Pack<typename Type::Stored, lanes>;
  const unsigned long long threads = 1ULL * gridDim.x * blockDim.x;
  for (auto pack = first + (1ULL * blockIdx.x * blockDim.x) + threadIdx.x; pack < end;
       pack += threads) {
    const unsigned long long at = pack * sizeof(Value);
    Value value = load<Value, is_aligned>(move.operands[0] + at);
    Value next = load<Value, is_aligned>(move.operands[1] + at);
    typename Type::Wide results[lanes];
#pragma unroll
    for (int i = 0; i < lanes; ++i) results[i] = Type::widen(value.lane[i]);
#pragma unroll 1
    for (unsigned source = 2;; ++source) {
#pragma unroll
      for (int i = 0; i < lanes; ++i)
        results[i] = Type::combine(move.op, results[i], Type::widen(next.lane[i]));
      if (source == move.source_count) break;
      next = load<Value, is_aligned>(move.operands[source] + at);
    }
    if (move.op == Op::avg) {
#pragma unroll
      for (int i = 0; i < lanes; ++i) results[i] = Type::divide(results[i], move.divisor);
    }
#pragma unroll
    for (int i = 0; i < lanes; ++i) value.lane[i] = Type::narrow(results[i]);
#pragma unroll 1
    for (unsigned destination = 0; destination < move.destination_count; ++destination) {
      char* to = move.operands[move.source_count + destination] + at;
      if constexpr (is_aligned) {
        *reinterpret_cast<Value*>(to) = value;
      } else {
        memcpy(to, &value, sizeof value);
      }
    }
  }
}

/// There are at least two sources.
template <class Type, int lanes = 16 / sizeof(typename Type::Stored)>
inline void reduce(const Move& move) {
  constexpr unsigned width = sizeof(typename Type::Stored);
  if (move.misalignment % width != 0) return reduce_packs<Type, 1, false>(move, 0, move.count);
  const bool has_packs = lanes > 1 && move.misalignment % (lanes * width) == 0;
  const unsigned long long packs = has_packs ? move.count / lanes : 0;
  reduce_packs<Type, lanes, true>(move, 0, packs);
  reduce_packs<Type, 1, true>(move, packs * lanes, move.count);
}

template <class Whole, class Modular>
inline void reduce_wholes(const Move& move) {
  if (move.op == Op::avg) return reduce<Averages<Whole>, 1>(move);
  reduce<Wholes<Whole, Modular>>(move);
}

}  // namespace moves
