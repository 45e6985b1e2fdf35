#pragma once

// For the matmuls that cuBLASLt does not take, such as those with no axis of neighbours.

#include "numbers.cuh"

/// As in matmul_program.cpp. The axes are the batch's, the rows, the columns and the depth.
struct StridedMatmul {
  static constexpr int axes = 9;

  uint64 unused[2];
  void* operands[3];
  Index counts[axes];
  Index strides[3][axes];
};

/// A block of 256 threads makes 16 by 16 results at a time.
template <class T, class Result>
inline void multiply_strided(const StridedMatmul& job) {
  constexpr int row_axis = StridedMatmul::axes - 3;
  constexpr int depth_axis = StridedMatmul::axes - 1;
  auto* parts = reinterpret_cast<float(*)[16][16]>(shared_memory());
  const int down = threadIdx.x / 16;
  const int across = threadIdx.x % 16;
  for (Index point = blockIdx.x;; point += gridDim.x) {
    Index firsts[3] = {};
    bool is_inside[2] = {};
    Index rest = point;
    for (int axis = depth_axis - 1; axis >= 0; --axis) {
      const bool is_cut = axis >= row_axis;
      const Index count = is_cut ? (job.counts[axis] + 15) / 16 : job.counts[axis];
      const Index at =
          is_cut ? rest % count * 16 + (axis == row_axis ? down : across) : rest % count;
      rest /= count;
      if (is_cut) is_inside[axis - row_axis] = at < job.counts[axis];
      for (int side = 0; side < 3; ++side) firsts[side] += at * job.strides[side][axis];
    }
    if (rest != 0) return;
    float sum = 0;
    for (Index k = 0; k < job.counts[depth_axis]; k += 16) {
      for (int side = 0; side < 2; ++side) {
        const Index depth = k + (side == 0 ? across : down);
        const T* operand = static_cast<const T*>(job.operands[side]) + firsts[side];
        parts[side][down][across] = is_inside[side] && depth < job.counts[depth_axis]
                                        ? widen(operand[depth * job.strides[side][depth_axis]])
                                        : 0;
      }
      __syncthreads();
      for (int i = 0; i < 16; ++i) sum = fmaf(parts[0][down][i], parts[1][i][across], sum);
      __syncthreads();
    }
    if (is_inside[0] && is_inside[1])
      static_cast<Result*>(job.operands[2])[firsts[2]] = narrow<Result>(sum);
  }
}
