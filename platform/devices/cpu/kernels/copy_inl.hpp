// A move with one source. A destination that is the source is not written: peers may be reading it.

// Included once for each Highway target.
#if defined(PLAIT_KERNELS_COPY) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_COPY
#undef PLAIT_KERNELS_COPY
#else
#define PLAIT_KERNELS_COPY
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <array>
#include <cstring>
#include <span>

#include "interfaces/device/move_kernel.hpp"
#include "platform/devices/cpu/kernels/access_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Copies `Piece` to twice `Piece` bytes, as two pieces that may overlap.
template <std::size_t Piece>
HWY_INLINE void copy_both_ends(std::byte* to, const std::byte* from, std::size_t bytes) {
  std::memcpy(to, from, Piece);
  std::memcpy(to + bytes - Piece, from + bytes - Piece, Piece);
}

/// Like `memcpy`, but saves the call at the sizes where it would cost more than the copy.
HWY_INLINE void copy_bytes(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (to == from) return;
  if (bytes > 32 || bytes < 4) {
    if (bytes != 0) std::memcpy(to, from, bytes);
  } else if (bytes >= 16) {
    copy_both_ends<16>(to, from, bytes);
  } else if (bytes >= 8) {
    copy_both_ends<8>(to, from, bytes);
  } else {
    copy_both_ends<4>(to, from, bytes);
  }
}

/// Reads the source once, whatever the number of destinations, and can bypass the cache.
static HWY_NOINLINE void copy_blocks(const Move& move) {
  using D = hn::ScalableTag<std::uint64_t>;
  const std::byte* source = move.sources[0];
  const std::byte* ahead = move.ahead;
  const std::span destinations(move.destinations, move.destination_count);
  const Blocks blocks = cut_into_blocks(D(), move, 1);
  for (std::size_t offset = blocks.begin; offset != blocks.end; offset += block_bytes<D>) {
    if (ahead != nullptr) prefetch<block_bytes<D>>(ahead + offset);
    std::array<hn::Vec<D>, block_vectors> words{};
    PLAIT_UNROLL
    for (std::size_t i = 0; i < block_vectors; ++i) {
      words[i] = load<vector_bytes<D>>(D(), source + offset + i * vector_bytes<D>);
    }
    bool streaming = blocks.streaming;
    for (std::byte* destination : destinations) {
      if (destination != source) store<vector_bytes<D>>(words, destination + offset, streaming);
      streaming = false;
    }
  }
  if (blocks.streaming) hwy::FlushStream();
  for (std::byte* destination : destinations) {
    copy_bytes(destination, source, blocks.begin);
    copy_bytes(destination + blocks.end, source + blocks.end, move.bytes - blocks.end);
  }
}

static HWY_NOINLINE HWY_MAYBE_UNUSED void copy(const Move& move) {
  if (move.destination_count > 1 || move.ahead != nullptr ||
      (move.streaming && move.destinations[0] != move.sources[0])) {
    return copy_blocks(move);
  }
  copy_bytes(move.destinations[0], move.sources[0], move.bytes);
}

}  // namespace plait::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
