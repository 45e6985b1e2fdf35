#pragma once

// Takes the place of the product's file of this name.

inline char* shared_memory() { return plait::stand_in::place.shared; }

inline float widen_fp16(unsigned short bits) { return plait::stand_in::widen_half(bits); }

inline unsigned narrow_to_fp16(float low, float high) {
  return plait::stand_in::narrow(low, false) | unsigned(plait::stand_in::narrow(high, false)) << 16;
}
inline unsigned narrow_to_bf16(float low, float high) {
  return plait::stand_in::narrow(low, true) | unsigned(plait::stand_in::narrow(high, true)) << 16;
}

inline float quick_exp2(float x) { return x < -126 ? 0 : exp2f(x); }

inline float max_or_nan(float a, float b) {
  if (a != a || b != b) return __uint_as_float(0x7fffffff);
  return a > b || (a == b && signbit(b)) ? a : b;
}
inline float min_or_nan(float a, float b) {
  if (a != a || b != b) return __uint_as_float(0x7fffffff);
  return a < b || (a == b && signbit(a)) ? a : b;
}

inline unsigned shared_address(const void* shared) {
  return static_cast<const char*>(shared) - shared_memory();
}

inline void copy_later(void* shared, const void* global, int bytes) {
  plait::stand_in::begin_copy(shared, global, bytes);
}
inline void await_copies() { plait::stand_in::end_copies(); }

template <bool transposed>
inline void load_fragments(unsigned (&into)[4], const void* row) {
  plait::stand_in::load_matrices(into, row, transposed);
}

template <bool is_bf16>
inline void multiply_in_warp(float* sums, const unsigned (&left)[4], unsigned right_low,
                             unsigned right_high) {
  plait::stand_in::add_warp_product(sums, left, right_low, right_high, is_bf16);
}

#if __CUDA_ARCH__ == 900

inline void publish_to_groups() { plait::stand_in::fence_for_groups(); }

inline void pin(float&) {}
inline void pin(unsigned&) {}

inline void begin_group_products() { plait::stand_in::fence_group_registers(); }
inline void await_group_products() { plait::stand_in::end_group_products(); }

template <bool is_bf16, bool lines_are_depths>
inline void multiply_in_group(float* sums, const unsigned (&left)[4], const void* right, int offset,
                              bool adds) {
  plait::stand_in::begin_group_product(sums, left, static_cast<const char*>(right) + offset, adds,
                                       is_bf16, lines_are_depths);
}

#endif
