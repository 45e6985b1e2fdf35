#pragma once

// Products on Intel's Advanced Matrix Extensions (AMX). They read the forms that are packed for
// vector instructions, so each call can choose between the two.

#include <cstddef>
#include <cstdint>

namespace plait {

/// Strides count bytes. A *step* is 4 bytes of a left row, and of each right column.
struct AmxCall {
  std::int64_t rows;
  std::int64_t columns;
  /// At least 1.
  std::int64_t steps;
  const std::byte* left;
  std::int64_t left_stride;
  const std::byte* right;
  std::int64_t step_stride;
  /// From each 16 columns to the next; as is `scale_stride`.
  std::int64_t panel_stride;
  std::byte* sums;
  std::int64_t sums_stride;
  bool adds;
  const std::byte* scales = nullptr;
  std::int64_t scale_stride = 0;
};

struct AmxKernels {
  using Kernel = void (*)(const AmxCall&);

  /// Gives fp32, and treats subnormals as zero.
  Kernel bf16;
  /// Signed bytes times unsigned ones, into int32.
  Kernel bytes;
  /// Rows of `RoundedGroup` times whole panels of unsigned bytes, with their scales, into fp32.
  Kernel groups;
};

/// With fewer rows, setting the registers up may cost more than it gains.
inline constexpr std::int64_t least_amx_rows = 8;

/// Null if the CPU has no AMX, `PLAIT_AMX` is 0, or Linux refuses. Linux's permission makes every
/// signal stack of the process need 8 KiB more, so this is called only for a product that wants it.
const AmxKernels* find_amx();

using FindAmx = const AmxKernels* (*)();

}  // namespace plait
