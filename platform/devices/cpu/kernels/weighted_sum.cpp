#include "platform/devices/cpu/kernels/weighted_sum.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

// Highway compiles this file once for each target that is left.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
#define HWY_TARGET_INCLUDE "platform/devices/cpu/kernels/weighted_sum.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "platform/devices/cpu/kernels/access_inl.hpp"
#include "platform/devices/cpu/kernels/formats_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::HWY_NAMESPACE {
namespace {

// Unlike the formats of a move, these keep the elements in their order, since sums are stored.

template <class T>
struct AsSums {
  using Sum = T;
  using Stored = T;

  template <class D>
  static HWY_INLINE hn::Vec<D> widen(D /*sums*/, hn::Vec<D> stored) {
    return stored;
  }
  template <class D>
  static HWY_INLINE hn::Vec<D> narrow(D /*sums*/, hn::Vec<D> sums) {
    return canonical(sums);
  }
};

template <class Half>
struct AsHalves {
  using Sum = float;
  using Stored = std::uint16_t;

  template <class D, class V>
  static HWY_INLINE hn::Vec<D> widen(D /*sums*/, V stored) {
    return Half::widen(hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), stored)));
  }
  template <class D>
  static HWY_INLINE auto narrow(D /*sums*/, hn::Vec<D> sums) {
    const auto words = hn::ShiftRight<16>(Half::narrow(hn::RebindToUnsigned<D>(), sums));
    return hn::DemoteTo(hn::Rebind<Stored, D>(), hn::BitCast(hn::RebindToSigned<D>(), words));
  }
};

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
struct AsFp16 {
  using Sum = float;
  using Stored = std::uint16_t;

  template <class D, class V>
  static HWY_INLINE hn::Vec<D> widen(D d, V stored) {
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), stored));
  }
  template <class D>
  static HWY_INLINE auto narrow(D /*sums*/, hn::Vec<D> sums) {
    return hn::BitCast(hn::Rebind<Stored, D>(),
                       hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), canonical(sums)));
  }
};
#else
using AsFp16 = AsHalves<HighFp16>;
#endif

/// Does `Count` vectors from the element `first` on.
template <class From, class To, std::size_t Count, class D>
HWY_INLINE void sum_vectors(D d, std::span<const WeightedTerm> terms, std::size_t first,
                            std::byte* result) {
  using Read = hn::Rebind<typename From::Stored, D>;
  using Written = hn::Rebind<typename To::Stored, D>;
  const auto product = [&](const WeightedTerm& term, std::size_t vector) HWY_ATTR {
    const std::byte* from =
        term.data + (first * sizeof(typename From::Stored)) + (vector * vector_bytes<Read>);
    return From::widen(d, load<vector_bytes<Read>>(Read(), from)) *
           hn::Set(d, static_cast<typename From::Sum>(term.weight));
  };
  std::array<hn::Vec<D>, Count> sums{};
  PLAIT_UNROLL
  for (std::size_t i = 0; i < Count; ++i) sums[i] = product(terms[0], i);
  for (const WeightedTerm& term : terms.subspan(1)) {
    PLAIT_UNROLL
    for (std::size_t i = 0; i < Count; ++i) sums[i] = sums[i] + product(term, i);
  }
  std::array<hn::Vec<Written>, Count> rounded{};
  PLAIT_UNROLL
  for (std::size_t i = 0; i < Count; ++i) rounded[i] = To::narrow(d, sums[i]);
  store<vector_bytes<Written>>(rounded, result + (first * sizeof(typename To::Stored)), false);
}

template <class From, class To>
void sum_terms(std::span<const WeightedTerm> terms, std::size_t count, std::byte* result) {
  if (terms.empty()) {
    std::fill_n(result, count * sizeof(typename To::Stored), std::byte{0});
    return;
  }
  const hn::ScalableTag<typename From::Sum> d;
  constexpr std::size_t lanes = hn::MaxLanes(decltype(d)());
  std::size_t first = 0;
  for (; first + (block_vectors * lanes) <= count; first += block_vectors * lanes)
    sum_vectors<From, To, block_vectors>(d, terms, first, result);
  for (; first + lanes <= count; first += lanes) sum_vectors<From, To, 1>(d, terms, first, result);
  for (; first < count; ++first)
    sum_vectors<From, To, 1>(hn::CappedTag<typename From::Sum, 1>(), terms, first, result);
}

template <class Format>
WeightedSums sums_for() {
  using Sums = AsSums<typename Format::Sum>;
  return {sizeof(typename Format::Sum), sum_terms<Format, Sums>, sum_terms<Sums, Format>};
}

WeightedSums find_sums(DataType type) {
  switch (type) {
    case DataType::fp16:
      return sums_for<AsFp16>();
    case DataType::bf16:
      return sums_for<AsHalves<HighBf16>>();
    case DataType::fp32:
      return sums_for<AsSums<float>>();
    case DataType::fp64:
      return sums_for<AsSums<double>>();
    default:
      return {};
  }
}

}  // namespace
}  // namespace plait::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait {

HWY_EXPORT(find_sums);

WeightedSums weighted_sums(DataType type) { return HWY_DYNAMIC_DISPATCH(find_sums)(type); }

}  // namespace plait
#endif
