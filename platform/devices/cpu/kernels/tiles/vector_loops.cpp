#include "platform/devices/cpu/kernels/tiles/vector_loops.hpp"

#include <array>
#include <utility>
#include <vector>

// The same targets as for the move kernels: Highway's inline dispatch code depends on them.
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
#define HWY_TARGET_INCLUDE "platform/devices/cpu/kernels/tiles/vector_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "platform/devices/cpu/kernels/tiles/elementwise_inl.hpp"
#include "platform/devices/cpu/kernels/tiles/few_rows_inl.hpp"
#include "platform/devices/cpu/kernels/tiles/fold_inl.hpp"
#include "platform/devices/cpu/kernels/tiles/panels_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::HWY_NAMESPACE {
namespace {

using enum DataType;

static_assert(lanes <= most_lanes);

template <Elementwise Function, class T>
constexpr TileKernel elementwise_loop() {
  if constexpr (Function == Elementwise::cast || is_scalar_only(Function) ||
                !traits_of(Function).takes(std::is_integral_v<T> ? int32 : fp32)) {
    return nullptr;
  } else {
    return sweep_tile<
        Operator<Function, std::conditional_t<Function == Elementwise::where, float, T>>>;
  }
}

template <class T, std::size_t... I>
constexpr auto elementwise_loops(std::index_sequence<I...> /*functions*/) {
  return std::array{elementwise_loop<static_cast<Elementwise>(I), T>()...};
}

TileKernel find_elementwise(Elementwise function, DataType lane) {
  constexpr std::make_index_sequence<elementwise_traits.size()> functions;
  static constexpr auto of_floats = elementwise_loops<float>(functions);
  static constexpr auto of_ints = elementwise_loops<std::int32_t>(functions);
  if (size_of(lane) != 4) return nullptr;
  return (lane == fp32 ? of_floats : of_ints)[static_cast<std::size_t>(function)];
}

template <class Narrow>
TileKernel resize(bool widen) {
  using Keep = Operator<Elementwise::cast, float>;
  return widen ? sweep_tile<Keep, Narrow, WordLanes> : sweep_tile<Keep, WordLanes, Narrow>;
}

template <class T>
constexpr TileKernel truncation = sweep_tile<FloatToInt<T>, WordLanes, NarrowLanes<T>>;

TileKernel find_conversion(DataType from, DataType to) {
  if (from == fp32 && to == int8) return truncation<std::int8_t>;
  if (from == fp32 && to == uint8) return truncation<std::uint8_t>;
  if (from == fp32 && to == int16) return truncation<std::int16_t>;
  if (from == fp32 && to == uint16) return truncation<std::uint16_t>;
  if (from == fp32 && to == int32) return sweep_tile<FloatToInt<std::int32_t>>;
  if (from == int32 && to == fp32) return sweep_tile<IntToFloat>;
  const bool widen = to == lane_of(from);
  if (!widen && from != lane_of(to)) return nullptr;
  switch (widen ? from : to) {
    case int8:
      return resize<NarrowLanes<std::int8_t>>(widen);
    case int16:
      return resize<NarrowLanes<std::int16_t>>(widen);
    case uint8:
      return resize<NarrowLanes<std::uint8_t>>(widen);
    case uint16:
      return resize<NarrowLanes<std::uint16_t>>(widen);
    case fp16:
      return resize<Fp16Lanes>(widen);
    case bf16:
      return resize<Bf16Lanes>(widen);
    default:
      return nullptr;
  }
}

template <Elementwise Function>
FoldLoops fold_loops(DataType lane) {
  if (lane == fp32) return {Fold<Function, float>::rows, Fold<Function, float>::columns};
  if (lane != int32) return {};
  return {Fold<Function, std::int32_t>::rows, Fold<Function, std::int32_t>::columns};
}

FoldLoops find_fold(Elementwise function, DataType lane) {
  if (function == Elementwise::min) return fold_loops<Elementwise::min>(lane);
  if (function == Elementwise::max) return fold_loops<Elementwise::max>(lane);
  return fold_loops<Elementwise::add>(lane);
}

TileKernel find_pair(Elementwise first, Elementwise second, bool folds) {
  using enum Elementwise;
  const auto are = [&](Elementwise a, Elementwise b) { return first == a && second == b; };
  if (folds) return are(mul, add) ? Fold<add, float>::rows_of_products : nullptr;
  if (are(sub, exp)) return sweep_tile<OperatorPair<sub, exp>>;
  if (are(silu, mul)) return sweep_tile<OperatorPair<silu, mul>>;
  if (are(sigmoid, mul)) return sweep_tile<OperatorPair<sigmoid, mul>>;
  if (are(div, add)) return sweep_tile<OperatorPair<div, add>>;
  if (are(mul, add)) return sweep_tile<OperatorPair<mul, add>>;
  if (are(mul, mul)) return sweep_tile<OperatorPair<mul, mul>>;
  if (are(add, relu)) return sweep_tile<OperatorPair<add, relu>>;
  if (are(add, add)) return sweep_tile<OperatorPair<add, add>>;
  return are(sub, mul) ? sweep_tile<OperatorPair<sub, mul>> : nullptr;
}

PanelLoop find_panels(DataType from, DataType packed) {
  using Bytes = NarrowLanes<std::int8_t>;
  if (from == int8) return packed == int8 ? fill_panels<Bytes, 8> : fill_panels<Bytes, 16>;
  if (size_of(packed) == 2) return fill_panels<NarrowLanes<std::uint16_t>, 16>;
  if (from == fp16) return fill_panels<Fp16Lanes, 32>;
  return from == bf16 ? fill_panels<Bf16Lanes, 32> : fill_panels<WordLanes, 32>;
}

VectorLoops loops_of_target() {
  return {hwy::TargetName(HWY_TARGET),
          lanes,
          find_elementwise,
          find_conversion,
          find_fold,
          find_panels,
          find_pair,
          multiply_by_dots,
          multiply_few_rows};
}

}  // namespace
}  // namespace plait::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait {

HWY_EXPORT(loops_of_target);

std::span<const VectorLoops> vector_loops() {
  static const std::vector<VectorLoops> runnable = [] {
    std::vector<VectorLoops> found;
    const std::int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
    for (const std::int64_t target : {HWY_AVX3, HWY_AVX2, HWY_SSE4, HWY_NEON}) {
      if ((targets & target) == 0 || target == HWY_STATIC_TARGET) continue;
      hwy::ChosenTarget chosen;
      chosen.Update(target);
      found.push_back(HWY_DISPATCH_TABLE(loops_of_target)[chosen.GetIndex()]());
    }
    found.push_back(HWY_STATIC_DISPATCH(loops_of_target)());
    return found;
  }();
  return runnable;
}

}  // namespace plait
#endif
