#pragma once

// The binary layout of DLPack 1.x: https://dmlc.github.io/dlpack/latest/c_api.html

#include <array>
#include <cstdint>

namespace plait::python::dlpack {

inline constexpr std::int32_t cpu = 1;
inline constexpr std::int32_t pinned_for_cuda = 3;
inline constexpr std::uint8_t bfloat = 4;
inline constexpr std::uint8_t handle = 3;
inline constexpr std::uint8_t first_small_float = 7;
inline constexpr std::array small_floats{"float8_e3m4",     "float8_e4m3",     "float8_e4m3b11fnuz",
                                         "float8_e4m3fn",   "float8_e4m3fnuz", "float8_e5m2",
                                         "float8_e5m2fnuz", "float8_e8m0fnu",  "float6_e2m3fn",
                                         "float6_e3m2fn",   "float4_e2m1fn"};
inline constexpr std::uint64_t read_only = 1;
inline constexpr std::uint64_t copied = 2;

/// A capsule named "dltensor" starts with this.
struct Tensor {
  void* data;
  std::int32_t device_type;
  std::int32_t device_id;
  std::int32_t dimensions;
  std::uint8_t code;
  std::uint8_t bits;
  std::uint16_t lanes;
  const std::int64_t* shape;
  const std::int64_t* strides;  ///< In elements. Null for C order.
  std::uint64_t byte_offset;
};

/// A capsule named "dltensor_versioned" holds this.
struct Versioned {
  std::uint32_t major;
  std::uint32_t minor;
  void* context;
  void (*deleter)(Versioned*);
  std::uint64_t flags;
  Tensor tensor;
};

}  // namespace plait::python::dlpack
