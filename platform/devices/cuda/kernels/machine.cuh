#pragma once

// Every instruction that CUDA C++ has no word for. The tests' stand-in for a card has its own
// version of this file, and runs all others as they are.

/// The block's dynamic shared memory, aligned to 1,024 bytes.
inline char* shared_memory() {
  extern __shared__ __align__(1024) char all_shared[];
  return all_shared;
}

inline float widen_fp16(unsigned short bits) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(bits));
  return wide;
}

/// These round to nearest even, and make any NaN 0x7fff. `low` goes into the low half.
inline unsigned narrow_to_fp16(float low, float high) {
  unsigned bits;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
}
inline unsigned narrow_to_bf16(float low, float high) {
  unsigned bits;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
}

/// Within 2 units of the last place; a subnormal result is 0.
inline float quick_exp2(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

inline float max_or_nan(float a, float b) {
  float most;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(most) : "f"(a), "f"(b));
  return most;
}
inline float min_or_nan(float a, float b) {
  float least;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(least) : "f"(a), "f"(b));
  return least;
}

inline unsigned shared_address(const void* shared) {
  return static_cast<unsigned>(__cvta_generic_to_shared(shared));
}

/// Fills 16 bytes of shared memory with `bytes` of global memory and then zeros, at some time until
/// this thread's `await_copies`. Both places are aligned to 16.
inline void copy_later(void* shared, const void* global, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)),
               "l"(global), "r"(bytes)
               : "memory");
}
inline void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

/// A warp loads four 8 by 8 matrices of 16-bit elements. Lane 8m + r names row r of matrix m.
template <bool transposed>
inline void load_fragments(unsigned (&into)[4], const void* row) {
  if constexpr (transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(into[0]), "=r"(into[1]), "=r"(into[2]), "=r"(into[3])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(into[0]), "=r"(into[1]), "=r"(into[2]), "=r"(into[3])
                 : "r"(shared_address(row))
                 : "memory");
  }
}

#define PLAIT_WARP_PRODUCT(type)                                                         \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                    \
               ".f32 "                                                                   \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"         \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])              \
               : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right_low), \
                 "r"(right_high))

/// A warp adds the product of 16 by 16 and 16 by 8 to four sums in each lane.
template <bool is_bf16>
inline void multiply_in_warp(float* sums, const unsigned (&left)[4], unsigned right_low,
                             unsigned right_high) {
  if constexpr (is_bf16) {
    PLAIT_WARP_PRODUCT("bf16");
  } else {
    PLAIT_WARP_PRODUCT("f16");
  }
}

#if __CUDA_ARCH__ == 900

/// Between a thread's writes to shared memory and the barrier before a group's product reads them.
inline void publish_to_groups() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/// Keeps the compiler from moving its own uses of a register across this point.
inline void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }
inline void pin(unsigned& fragment) { asm volatile("" : "+r"(fragment)::"memory"); }

inline void begin_group_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
inline void await_group_products() {
  asm volatile("wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;" ::: "memory");
}

#define PLAIT_EIGHT_SUMS(at)                                                                      \
  "+f"(sums[at]), "+f"(sums[at + 1]), "+f"(sums[at + 2]), "+f"(sums[at + 3]), "+f"(sums[at + 4]), \
      "+f"(sums[at + 5]), "+f"(sums[at + 6]), "+f"(sums[at + 7])
#define PLAIT_GROUP_PRODUCT(type)                                                                \
  asm volatile(                                                                                  \
      "{\n.reg .pred adds;\nsetp.ne.b32 adds, %37, 0;\n"                                         \
      "wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type                                \
      " "                                                                                        \
      "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, "   \
      "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "                       \
      "{%32, %33, %34, %35}, %36, adds, 1, 1, %38;\n}"                                           \
      : PLAIT_EIGHT_SUMS(0), PLAIT_EIGHT_SUMS(8), PLAIT_EIGHT_SUMS(16), PLAIT_EIGHT_SUMS(24)     \
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(descriptor), "r"(int(adds)), \
        "n"(int(lines_are_depths)))

/// Four warps multiply 64 by 16 with 16 by 64, at some time until `await_group_products`. Each has
/// 16 rows, held as by eight calls of `multiply_in_warp`. The right operand lies in lines of 128
/// bytes, one for each column or for each depth, from `offset` bytes after `right`. The 16 bytes at
/// an address a lie at a ^ (a >> 3 & 0x70).
template <bool is_bf16, bool lines_are_depths>
inline void multiply_in_group(float* sums, const unsigned (&left)[4], const void* right, int offset,
                              bool adds) {
  // Swizzled by 128 bytes, with 1,024 from one eight lines to the next.
  constexpr unsigned long long high = 1ULL << 62 | 64ULL << 32;
  const unsigned long long descriptor =
      high | (((shared_address(right) >> 4 & 0x3fff) | 64U << 16) + (offset >> 4));
  if constexpr (is_bf16) {
    PLAIT_GROUP_PRODUCT("bf16");
  } else {
    PLAIT_GROUP_PRODUCT("f16");
  }
}

#endif
