// How elements in memory become 32-bit lanes, in order, and back. Lanes travel as their bits.

// Included once for each Highway target.
#if defined(PLAIT_TILES_LANES) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_TILES_LANES
#undef PLAIT_TILES_LANES
#else
#define PLAIT_TILES_LANES
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "platform/devices/cpu/kernels/formats_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::HWY_NAMESPACE {

using WordTag = hn::ScalableTag<std::uint32_t>;
using FloatTag = hn::ScalableTag<float>;
using IntTag = hn::ScalableTag<std::int32_t>;
using Words = hn::Vec<WordTag>;
using Floats = hn::Vec<FloatTag>;
using Ints = hn::Vec<IntTag>;

inline constexpr std::int64_t lanes = hn::MaxLanes(WordTag());

template <class V>
HWY_INLINE Words as_words(V vector) {
  return hn::BitCast(WordTag(), vector);
}

/// fp32 or int32.
struct WordLanes {
  using Element = std::uint32_t;

  static HWY_INLINE Words load(const Element* from) { return hn::LoadU(WordTag(), from); }
  static HWY_INLINE void store(Words words, Element* to) { hn::StoreU(words, WordTag(), to); }
};

/// An integer of 8 or 16 bits. Storing wraps.
template <class T>
struct NarrowLanes {
  using Element = T;
  using Unsigned = std::make_unsigned_t<T>;

  static HWY_INLINE Words load(const Element* from) {
    return as_words(hn::PromoteTo(IntTag(), hn::LoadU(hn::Rebind<T, IntTag>(), from)));
  }
  static HWY_INLINE void store(Words words, Element* to) {
    const hn::Rebind<Unsigned, WordTag> narrow;
    hn::StoreU(hn::TruncateTo(narrow, words), narrow, reinterpret_cast<Unsigned*>(to));
  }
};

/// A 16-bit float that `Half` converts in the high half of a word.
template <class Half>
struct HalfLanes {
  using Element = std::uint16_t;

  static HWY_INLINE Words load(const Element* from) {
    return as_words(Half::widen(hn::ShiftLeft<16>(NarrowLanes<Element>::load(from))));
  }
  static HWY_INLINE void store(Words words, Element* to) {
    const Words high = Half::narrow(WordTag(), hn::BitCast(FloatTag(), words));
    NarrowLanes<Element>::store(hn::ShiftRight<16>(high), to);
  }
};

using Bf16Lanes = HalfLanes<HighBf16>;

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
struct Fp16Lanes {
  using Element = hwy::float16_t;
  using Tag = hn::Rebind<Element, FloatTag>;

  static HWY_INLINE Words load(const Element* from) {
    return as_words(hn::PromoteTo(FloatTag(), hn::LoadU(Tag(), from)));
  }
  static HWY_INLINE void store(Words words, Element* to) {
    hn::StoreU(hn::DemoteTo(Tag(), hn::BitCast(FloatTag(), words)), Tag(), to);
  }
};
#else
using Fp16Lanes = HalfLanes<HighFp16>;
#endif

}  // namespace plait::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
