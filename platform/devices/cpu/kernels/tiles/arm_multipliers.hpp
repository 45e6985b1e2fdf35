#pragma once

// The instruction sets of 64-bit Arm, as `micro_kernel.hpp` and `packed_kernels.hpp` describe them.

#include <arm_neon.h>
#include <asm/hwcap.h>
#include <sys/auxv.h>

#include "platform/devices/cpu/kernels/tiles/micro_kernel.hpp"
#include "platform/devices/cpu/kernels/tiles/packed_kernels.hpp"

// Nothing can be inlined into a function whose target is less than the build's.
#ifdef __ARM_FEATURE_DOTPROD
#define PLAIT_DOT
#elif defined(__clang__)
#define PLAIT_DOT gnu::target("dotprod")
#else
#define PLAIT_DOT gnu::target("arch=armv8.2-a+dotprod")
#endif

namespace plait {

inline bool has_arm_dot_products() { return (::getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }

/// For `int8` matmuls.
struct ArmDot {
  using Vector = int32x4_t;
  static constexpr int rows = 6;
  static constexpr int vectors = 4;
  static constexpr DataType element = DataType::int8;
  static constexpr bool biased = false;

  static void broadcast(Vector& to, const void* word) {
    std::int32_t value = 0;
    std::memcpy(&value, word, sizeof value);
    to = vdupq_n_s32(value);
  }

  [[PLAIT_DOT]] static void accumulate(Vector& sums, const Vector& left, const Vector& right) {
    Vector total = sums;
    asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(total) : "w"(left), "w"(right));
    sums = total;
  }

  template <class Isa, int Rows, int Vectors>
  [[PLAIT_DOT, gnu::flatten]] static void run(const MicroCall& call) {
    multiply_panel<Isa, Rows, Vectors>(call);
  }
};

struct PanelsOnNeon {
  using Floats = float32x4_t;
  using Words = int32x4_t;
  static constexpr bool multiplies_bf16 = false;
  static constexpr std::int32_t byte_offset = 0;
  static constexpr bool sums_small_in_halves = false;

  /// A panel takes 4 of the 32 registers, and quantized weights need integer sums too.
  static constexpr BlockShape shape_for(Weights kind) {
    return {kind == Weights::fp32   ? 6
            : kind == Weights::bf16 ? 5
            : kind == Weights::int4 ? 2
                                    : 3,
            1};
  }

  static void broadcast(Words& to, const std::byte* word) { ArmDot::broadcast(to, word); }

  static void load_halves(Words& to, const std::byte* from) {
    uint16x4_t halves;
    std::memcpy(&halves, from, sizeof halves);
    to = vreinterpretq_s32_u32(vmovl_u16(halves));
  }

  static void multiply_add(Floats& sums, const Words& left, const Words& right) {
    sums = vfmaq_f32(sums, vreinterpretq_f32_s32(left), vreinterpretq_f32_s32(right));
  }

  template <bool Small>
  static Words as_signed(const Words& right) {
    return Small ? right : right ^ static_cast<std::int32_t>(0x80808080);
  }

  /// Two products fit 16 bits, since the left ones are never -128.
  template <bool Small>
  static void add_bytes(Words& sums, const Words& left, const Words& right) {
    const int8x16_t a = vreinterpretq_s8_s32(left);
    const int8x16_t b = vreinterpretq_s8_s32(as_signed<Small>(right));
    sums = vpadalq_s16(sums,
                       vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)));
  }

  template <auto Function, class... Arguments>
  [[gnu::flatten]] static void run(Arguments... arguments) {
    Function(arguments...);
  }
};

struct PanelsOnArmDot : PanelsOnNeon {
  template <bool Small>
  [[PLAIT_DOT]] static void add_bytes(Words& sums, const Words& left, const Words& right) {
    ArmDot::accumulate(sums, left, as_signed<Small>(right));
  }

  template <auto Function, class... Arguments>
  [[PLAIT_DOT, gnu::flatten]] static void run(Arguments... arguments) {
    Function(arguments...);
  }
};

}  // namespace plait

#undef PLAIT_DOT
