// Loads and stores at any address, and the blocks that a long move is cut into.

// Included once for each Highway target.
#if defined(PLAIT_KERNELS_ACCESS) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_ACCESS
#undef PLAIT_KERNELS_ACCESS
#else
#define PLAIT_KERNELS_ACCESS
#endif

#include <hwy/highway.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "interfaces/device/move_kernel.hpp"

// An array of vectors stays in registers only if every loop over it is unrolled.
#define PLAIT_UNROLL _Pragma("GCC unroll 4")

HWY_BEFORE_NAMESPACE();
namespace plait::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class D>
inline constexpr std::size_t vector_bytes = hn::MaxLanes(D()) * sizeof(hn::TFromD<D>);

/// Reads `Bytes`: a whole vector, or at most its first lane.
template <std::size_t Bytes, class D>
HWY_INLINE hn::Vec<D> load(D d, const std::byte* from) {
  if constexpr (Bytes <= sizeof(hn::TFromD<D>)) {
    hn::TFromD<D> word{};
    std::memcpy(&word, from, Bytes);
    return hn::Set(d, word);
  } else {
    const hn::Repartition<std::uint8_t, D> bytes;
    return hn::BitCast(d, hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(from)));
  }
}

/// Writes the first `Bytes` of each vector. To stream, `to` must be aligned to a vector.
template <std::size_t Bytes, class V, std::size_t Count>
HWY_INLINE void store(const std::array<V, Count>& vectors, std::byte* to, bool streaming) {
  if constexpr (Bytes <= sizeof(hn::TFromV<V>)) {
    PLAIT_UNROLL
    for (std::size_t i = 0; i < Count; ++i) {
      const auto word = hn::GetLane(vectors[i]);
      std::memcpy(to + i * Bytes, &word, Bytes);
    }
  } else {
    const hn::Repartition<std::uint8_t, hn::DFromV<V>> bytes;
    auto* first = reinterpret_cast<std::uint8_t*>(to);
    if (HWY_UNLIKELY(streaming)) {
      PLAIT_UNROLL
      for (std::size_t i = 0; i < Count; ++i) {
        hn::Stream(hn::BitCast(bytes, vectors[i]), bytes, first + i * Bytes);
      }
    } else {
      PLAIT_UNROLL
      for (std::size_t i = 0; i < Count; ++i) {
        hn::StoreU(hn::BitCast(bytes, vectors[i]), bytes, first + i * Bytes);
      }
    }
  }
}

inline constexpr std::size_t block_vectors = 4;

template <class D>
inline constexpr std::size_t block_bytes = block_vectors* vector_bytes<D>;

/// The part of a move that is whole blocks.
struct Blocks {
  std::size_t begin = 0;
  std::size_t end = 0;
  bool streaming = false;
};

/// Where it pays, the blocks start on a cache line of the first destination: a store that straddles
/// two lines costs double, and cannot stream. Elements that straddle lines rule that out.
template <class D>
HWY_INLINE Blocks cut_into_blocks(D /*words*/, const Move& move, std::size_t element_bytes) {
  constexpr std::size_t line_bytes = 64;
  constexpr std::size_t least_bytes_to_align = 2048;
  const auto address = reinterpret_cast<std::uintptr_t>(move.destinations[0]);
  const bool align = move.bytes >= least_bytes_to_align && address % element_bytes == 0;
  const std::size_t begin = align ? -address % line_bytes : 0;
  return {begin, move.bytes - (move.bytes - begin) % block_bytes<D>, align && move.streaming};
}

/// Into the second-level cache.
template <std::size_t Bytes>
HWY_INLINE void prefetch(const std::byte* start) {
  PLAIT_UNROLL
  for (std::size_t line = 0; line < Bytes; line += 64) __builtin_prefetch(start + line, 0, 2);
}

}  // namespace plait::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
