#pragma once

// The CPU's move kernels, compiled for several instruction sets and chosen at run time.
//
// To keep the bits equal on all of them, a reduction whose result is NaN gives the positive quiet
// NaN with no payload, and `min` and `max` order -0 below +0. Arithmetic assumes the default
// floating-point environment: rounding to nearest, and subnormals not flushed to zero.

#include <string_view>
#include <vector>

#include "interfaces/device/move_kernel.hpp"
#include "plait/buffer.hpp"

namespace plait {

/// The kernel for the best instruction set of this CPU, or null if it has none, as for a bitwise
/// operation on floats.
MoveKernel move_kernel(DataType type, Op op);

/// The name of that instruction set, such as "AVX2".
std::string_view simd_target();

/// The kernels of one instruction set.
struct SimdTarget {
  std::string_view name;
  MoveKernel (*move_kernel)(DataType type, Op op) = nullptr;
};

/// Every instruction set that has kernels and that this CPU can run, the best first.
std::vector<SimdTarget> simd_targets();

}  // namespace plait
