#pragma once

// A kernel never traps, since that would end the host's context. It notes the first fault.

#include "numbers.cuh"

/// As in faults.hpp.
struct FaultRecord {
  uint32 is_claimed;
  uint32 is_written;
  uint64 program;
  Index site;
  Index values[28];
};

template <class... Values>
inline void report(FaultRecord* record, uint64 program, int site, Values... values) {
  volatile FaultRecord& fault = *record;
  if (fault.is_claimed != 0 || atomicCAS(&record->is_claimed, 0U, 1U) != 0) return;
  fault.program = program;
  fault.site = site;
  [[maybe_unused]] int at = 0;
  ((fault.values[at++] = values), ...);
  __threadfence_system();
  fault.is_written = 1;
}

/// Sizes that come from data are computed with these. What is made of this value stays so.
constexpr Index overflowed = -0x7fffffffffffffffLL - 1;

inline Index checked_sum(Index a, Index b) {
  const Index sum = op::add(a, b);
  return a == overflowed || b == overflowed || ((a ^ sum) & (b ^ sum)) < 0 ? overflowed : sum;
}

__noinline__ inline bool product_overflows(Index a, Index b) {
  return a == overflowed || b == overflowed || (b != 0 && op::abs(a) > ~overflowed / op::abs(b));
}

inline Index checked_product(Index a, Index b) {
  const bool are_small = a == Index(int(a)) && b == Index(int(b));
  return !are_small && product_overflows(a, b) ? overflowed : a * b;
}

inline Index checked_max(Index a, Index b) {
  return op::min(a, b) == overflowed ? overflowed : op::max(a, b);
}

inline Index checked_quotient(Index a, Index b) {
  return op::min(a, b) == overflowed ? overflowed : op::floor_divide(a, b);
}
