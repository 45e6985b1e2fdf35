#pragma once

#include <cstddef>
#include <cstdint>

namespace plait {

/// One pass over `bytes` of each source, whose result goes to every destination.
///
/// One source is copied bit for bit. More are reduced in the order given, ((s0 op s1) op s2) and so
/// on, with 16-bit floats in fp32 and one rounding to nearest even. An element's bits depend on its
/// sources alone: not on its position, the length, the alignment or the instruction set.
///
/// No pointer needs alignment. A destination may be exactly a source; nothing else overlaps.
struct Move {
  const std::byte* const* sources = nullptr;
  std::byte* const* destinations = nullptr;
  std::uint32_t source_count = 0;       ///< At least 1.
  std::uint32_t destination_count = 0;  ///< At least 1.
  std::size_t bytes = 0;                ///< A whole number of elements; may be 0.
  /// For `avg` of two or more sources: the sum is divided by this before it is rounded. Integers
  /// are summed without overflow, and the quotient is rounded towards zero.
  std::uint32_t divisor = 1;
  /// A hint that the first destination will not be read soon, so it may bypass the cache. Its
  /// stores are ordered before the kernel returns.
  bool streaming = false;
  /// A hint that `bytes` from here will be read soon, and are not in the cache. It is only ever
  /// prefetched, so it may be any address.
  const std::byte* ahead = nullptr;
};

/// Runs a `Move` for one element type and operation.
using MoveKernel = void (*)(const Move&);

}  // namespace plait
