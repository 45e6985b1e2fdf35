#pragma once

// Work along one axis of memory. A line belongs to one thread, or to a warp.

#include "tiles.cuh"

template <class T>
struct Line {
  T* data;
  Index stride;

  T& operator[](Index at) const { return data[at * stride]; }
};

template <int sharers, class T, class Combine>
inline Wide<T> fold_line(Line<T> line, Index count, Wide<T> identity, Combine combine) {
  // Runs of 64, so that a long sum's error does not grow with each element.
  Wide<T> total = identity;
  for (Index run = threadIdx.x % sharers; run < count; run += 64 * sharers) {
    const Index end = op::min(count, run + 64 * sharers);
    Wide<T> part = identity;
#pragma unroll 4
    for (Index at = run; at < end; at += sharers) part = combine(part, widen(line[at]));
    total = combine(total, part);
  }
  return fold_lanes<sharers>(total, combine);
}

template <int sharers, class T>
inline void sum_line(Line<T> to, Line<T> from, Index count) {
  using Word = typename Either<(sizeof(T) < 4), int, T>::Type;
  const int lane = threadIdx.x % sharers;
  Word before = 0;
  for (Index first = 0; first < count; first += sharers) {
    const Index at = first + lane;
    Word sum = at < count ? from[at] : 0;
#pragma unroll
    for (int distance = 1; distance < sharers; distance *= 2) {
      const Word earlier = __shfl_up_sync(~0U, sum, distance);
      if (lane >= distance) sum = op::add(earlier, sum);
    }
    if (first > 0) sum = op::add(before, sum);
    if (at < count) to[at] = T(sum);
    before = sharers == 1 ? sum : __shfl_sync(~0U, sum, sharers - 1);
  }
}

/// A warp goes through the line once for each index that it finds.
template <bool wants_largest, class T>
inline void find_top_indices(Line<int64> to, Index wanted, Line<T> line, Index count) {
  struct Entry {
    Wide<T> value;
    Index at;
  };
  const auto is_less = [](Wide<T> a, Wide<T> b) { return b != b ? a == a : a < b; };
  const auto precedes = [&](Entry a, Entry b) {
    if (a.at < 0 || b.at < 0) return a.at >= 0;
    if (is_less(a.value, b.value)) return !wants_largest;
    return is_less(b.value, a.value) ? wants_largest : a.at < b.at;
  };
  Entry last{0, -1};
  for (Index found = 0; found < wanted; ++found) {
    Entry best{0, -1};
#pragma unroll 8
    for (Index at = threadIdx.x % 32; at < count; at += 32) {
      const Entry entry{widen(line[at]), at};
      if ((found == 0 || precedes(last, entry)) && precedes(entry, best)) best = entry;
    }
    for (int distance = 1; distance < 32; distance *= 2) {
      const Entry other{shuffle_xor(best.value, distance), shuffle_xor(best.at, distance)};
      if (precedes(other, best)) best = other;
    }
    if (threadIdx.x % 32 == 0) to[found] = best.at;
    last = best;
  }
}

template <class Sum, class T>
inline Sum dot(Line<T> left, Line<T> right, Index count) {
  Sum sum = 0;
  for (Index at = 0; at < count; ++at)
    sum = op::multiply_add(Sum(widen(left[at])), Sum(widen(right[at])), sum);
  return sum;
}
