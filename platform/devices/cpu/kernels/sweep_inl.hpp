// The loop that reduces two or more sources.
//
// It advances in steps. A step reads the same bytes of every source into registers, and only then
// writes the destinations, so a destination may be a source. Most steps are a block of several full
// vectors. The edges take 16 bytes or one element at a time, through the same arithmetic.

// Included once for each Highway target.
#if defined(PLAIT_KERNELS_SWEEP) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_SWEEP
#undef PLAIT_KERNELS_SWEEP
#else
#define PLAIT_KERNELS_SWEEP
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <array>
#include <type_traits>

#include "interfaces/device/move_kernel.hpp"
#include "platform/devices/cpu/kernels/access_inl.hpp"
#include "platform/devices/cpu/kernels/operations_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// `pair` is two sources and one destination, known at compile time.
enum class Shape : bool { any, pair };

/// What every step needs of a `Move`, copied out: after a store of bytes, which may alias anything,
/// the compiler would load it again.
struct Operands {
  HWY_INLINE Operands(const Move& whole, Shape shape)
      : move(whole),
        first(move.sources[0]),
        second(move.sources[1]),
        output(move.destinations[0]),
        source_count(shape == Shape::pair ? 2 : move.source_count),
        destination_count(shape == Shape::pair ? 1 : move.destination_count) {}

  const Move& move;
  const std::byte* first;
  const std::byte* second;
  std::byte* output;
  std::size_t source_count;
  std::size_t destination_count;
};

template <class Operation, class V, std::size_t Parts>
HWY_INLINE void accumulate(std::array<V, Parts>& totals, const std::array<V, Parts>& numbers) {
  PLAIT_UNROLL
  for (std::size_t part = 0; part < Parts; ++part) {
    totals[part] = Operation::combine(totals[part], numbers[part]);
  }
}

template <class V, std::size_t Parts>
HWY_INLINE void divide(std::array<V, Parts>& totals, std::uint32_t divisor) {
  const V divisors = hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(divisor));
  PLAIT_UNROLL
  for (std::size_t part = 0; part < Parts; ++part) totals[part] = totals[part] / divisors;
}

/// Reduces `Count` vectors, each of which holds `Bytes`.
template <class Format, class Operation, std::size_t Bytes, std::size_t Count = 1, class D>
HWY_INLINE void step(D d, const Operands& operands, std::size_t offset, bool streaming = false) {
  const Move& move = operands.move;
  std::array<decltype(Format::unpack(hn::Zero(d))), Count> totals{};
  PLAIT_UNROLL
  for (std::size_t i = 0; i < Count; ++i) {
    const std::size_t at = offset + i * Bytes;
    totals[i] = Format::unpack(load<Bytes>(d, operands.first + at));
    accumulate<Operation>(totals[i], Format::unpack(load<Bytes>(d, operands.second + at)));
  }
  for (std::size_t source = 2; source < operands.source_count; ++source) {
    const std::byte* from = move.sources[source] + offset;
    PLAIT_UNROLL
    for (std::size_t i = 0; i < Count; ++i) {
      accumulate<Operation>(totals[i], Format::unpack(load<Bytes>(d, from + i * Bytes)));
    }
  }

  std::array<hn::Vec<D>, Count> words{};
  PLAIT_UNROLL
  for (std::size_t i = 0; i < Count; ++i) {
    if constexpr (std::is_same_v<Operation, FloatAverage>) divide(totals[i], move.divisor);
    words[i] = Format::pack(d, totals[i]);
  }
  store<Bytes>(words, operands.output + offset, streaming);
  for (std::size_t destination = 1; destination < operands.destination_count; ++destination) {
    store<Bytes>(words, move.destinations[destination] + offset, false);
  }
}

/// Reduces the bytes from `offset` to `end`, at most 16 at a time.
template <class Format, class Operation, Shape S>
HWY_NOINLINE void sweep_narrow(const Move& move, std::size_t offset, std::size_t end) {
  using Word = typename Format::Word;
  const hn::CappedTag<Word, 16 / sizeof(Word)> d;
  constexpr std::size_t bytes = vector_bytes<decltype(d)>;
  const Operands operands(move, S);
  for (; offset + bytes <= end; offset += bytes)
    step<Format, Operation, bytes>(d, operands, offset);
  for (; offset < end; offset += Format::element_bytes) {
    step<Format, Operation, Format::element_bytes>(d, operands, offset);
  }
}

template <class Format, class Operation, Shape S>
HWY_NOINLINE void sweep_blocks(const Move& move) {
  const hn::ScalableTag<typename Format::Word> d;
  const Blocks blocks = cut_into_blocks(d, move, Format::element_bytes);
  if (blocks.begin != 0) sweep_narrow<Format, Operation, S>(move, 0, blocks.begin);
  const Operands operands(move, S);
  const std::byte* ahead = move.ahead;
  for (std::size_t offset = blocks.begin; offset != blocks.end;
       offset += block_bytes<decltype(d)>) {
    if (ahead != nullptr) prefetch<block_bytes<decltype(d)>>(ahead + offset);
    step<Format, Operation, vector_bytes<decltype(d)>, block_vectors>(d, operands, offset,
                                                                      blocks.streaming);
  }
  if (blocks.streaming) hwy::FlushStream();
  if (blocks.end != move.bytes) sweep_narrow<Format, Operation, S>(move, blocks.end, move.bytes);
}

template <class Format, class Operation, Shape S>
HWY_INLINE void sweep(const Move& move) {
  // The targets of old CPUs have no blocks, which saves build time.
  if constexpr ((HWY_TARGET & (HWY_AVX3 | HWY_AVX2 | HWY_NEON)) != 0) {
    using D = hn::ScalableTag<typename Format::Word>;
    if (move.bytes >= block_bytes<D>) return sweep_blocks<Format, Operation, S>(move);
  }
  sweep_narrow<Format, Operation, S>(move, 0, move.bytes);
}

}  // namespace plait::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
