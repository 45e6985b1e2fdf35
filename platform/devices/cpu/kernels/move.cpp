#include "platform/devices/cpu/kernels/move.hpp"

#include <cstdint>
#include <type_traits>

#include "platform/devices/cpu/kernels/integer_average.hpp"

// Highway compiles this file once for each target. Those left out would add build time and little
// speed, or have vectors of no fixed size, which an array cannot hold.
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
#define HWY_TARGET_INCLUDE "platform/devices/cpu/kernels/move.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "platform/devices/cpu/kernels/copy_inl.hpp"
#include "platform/devices/cpu/kernels/formats_inl.hpp"
#include "platform/devices/cpu/kernels/operations_inl.hpp"
#include "platform/devices/cpu/kernels/sweep_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::HWY_NAMESPACE {
namespace {

template <class Format, class Operation>
void reduce(const Move& move) {
  if (move.source_count == 1) return copy(move);
  sweep<Format, Operation, Shape::any>(move);
}

/// Float sums are most of the traffic, so their commonest shape is worth a loop of its own.
template <class Format>
void float_sum(const Move& move) {
  if (move.source_count == 1) return copy(move);
  // Two comparisons would merge into one wide load, which stalls if the counts were just stored.
  const bool is_pair = move.source_count + move.destination_count == 3;
  if (is_pair) return sweep<Format, Sum, Shape::pair>(move);
  sweep<Format, Sum, Shape::any>(move);
}

template <class T>
void average(const Move& move) {
  if (move.source_count == 1) return copy(move);
  integer_average<T>(move);
}

/// Only `min`, `max` and `avg` look at the sign, so other kernels serve several types.
template <class T>
MoveKernel integer_kernel(Op op) {
  using Unsigned = std::make_unsigned_t<T>;
  switch (op) {
    case Op::sum:
      return reduce<Native<Unsigned>, Sum>;
    case Op::prod:
      if constexpr (sizeof(T) == 1) {
        return reduce<BytesIn<std::uint16_t>, BytePairProduct>;
      } else {
        return reduce<Native<Unsigned>, Product>;
      }
    case Op::min:
      return reduce<Native<T>, Minimum>;
    case Op::max:
      return reduce<Native<T>, Maximum>;
    case Op::avg:
      return average<T>;
    case Op::bit_and:
      return reduce<BytesIn<std::uint32_t>, BitAnd>;
    case Op::bit_or:
      return reduce<BytesIn<std::uint32_t>, BitOr>;
    case Op::bit_xor:
      return reduce<BytesIn<std::uint32_t>, BitXor>;
  }
  return nullptr;
}

template <class Format>
MoveKernel float_kernel(Op op) {
  switch (op) {
    case Op::sum:
      return float_sum<Format>;
    case Op::prod:
      return reduce<Format, Product>;
    case Op::min:
      return reduce<Format, Minimum>;
    case Op::max:
      return reduce<Format, Maximum>;
    case Op::avg:
      return reduce<Format, FloatAverage>;
    default:
      return nullptr;
  }
}

MoveKernel find_kernel(DataType type, Op op) {
  switch (type) {
    case DataType::int8:
      return integer_kernel<std::int8_t>(op);
    case DataType::int16:
      return integer_kernel<std::int16_t>(op);
    case DataType::int32:
      return integer_kernel<std::int32_t>(op);
    case DataType::int64:
      return integer_kernel<std::int64_t>(op);
    case DataType::uint8:
      return integer_kernel<std::uint8_t>(op);
    case DataType::uint16:
      return integer_kernel<std::uint16_t>(op);
    case DataType::uint32:
      return integer_kernel<std::uint32_t>(op);
    case DataType::uint64:
      return integer_kernel<std::uint64_t>(op);
    case DataType::fp16:
      return float_kernel<Fp16>(op);
    case DataType::bf16:
      return float_kernel<Bf16>(op);
    case DataType::fp32:
      return float_kernel<Native<float>>(op);
    case DataType::fp64:
      return float_kernel<Native<double>>(op);
    default:
      return nullptr;
  }
}

SimdTarget this_target() { return {hwy::TargetName(HWY_TARGET), find_kernel}; }

}  // namespace
}  // namespace plait::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait {

HWY_EXPORT(this_target);

MoveKernel move_kernel(DataType type, Op op) {
  return HWY_DYNAMIC_DISPATCH(this_target)().move_kernel(type, op);
}

std::string_view simd_target() { return HWY_DYNAMIC_DISPATCH(this_target)().name; }

std::vector<SimdTarget> simd_targets() {
  const auto& table = HWY_DISPATCH_TABLE(this_target);
  std::vector<SimdTarget> targets;
  // Each bit is a target, and the lowest is the best.
  std::int64_t rest = hwy::SupportedTargets() & HWY_TARGETS & ~HWY_STATIC_TARGET;
  for (; rest != 0; rest &= rest - 1) {
    hwy::ChosenTarget choice;
    choice.Update(rest);
    targets.push_back(table[choice.GetIndex()]());
  }
  targets.push_back(HWY_STATIC_DISPATCH(this_target)());
  return targets;
}

}  // namespace plait
#endif
