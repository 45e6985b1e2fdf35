#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <string_view>
#include <type_traits>

#include "plait/data_type.hpp"
#include "plait/export.hpp"

namespace plait {

/// Integer sums and products wrap. `min` and `max` pass NaN on. An integer `avg` is the exact mean,
/// rounded towards zero. The bitwise operations take integers only.
enum class Op : std::uint8_t { sum, prod, min, max, avg, bit_and, bit_or, bit_xor };

/// A type that Plait lacks, and that a buffer's elements hold: complex numbers as pairs of floats,
/// say, or dates as bytes. Ranks must agree on it as they must on the `DataType`. `unknown` agrees
/// with any other, and is for a binding that cannot tell.
enum class ForeignType : std::uint32_t { none, unknown };

/// Any name will do. Errors spell out NumPy's names of bool, complex numbers, 8-bit floats, dates
/// and strings (`S8`, `U8`). Of another name only a 20-bit digest is kept.
PLAIT_API ForeignType foreign_type(std::string_view name);

/// One of a runtime's devices, by its place in `Runtime::devices`. `cpu` is the host's memory.
/// Those of plugins follow these.
enum class DeviceId : std::uint8_t { cpu, reference, cuda };

/// A `cudaStream_t` or `CUstream` of the caller's. Null is CUDA's legacy default stream.
///
/// Thread safety: a plain value.
struct CudaStream {
  void* handle = nullptr;
};

namespace detail {

template <class T>
concept Element = (std::integral<T> && sizeof(T) <= 8 && !std::same_as<T, bool>) ||
                  std::same_as<T, float> || std::same_as<T, double>;

/// A contiguous range of numbers that outlives the expression it is named in.
template <class R>
concept ElementRange = std::ranges::contiguous_range<R> && std::ranges::sized_range<R> &&
    std::ranges::borrowed_range<R> && Element<std::ranges::range_value_t<R>>;

template <Element T>
constexpr DataType type_of() {
  constexpr NumberKind whole =
      std::is_signed_v<T> ? NumberKind::signed_integer : NumberKind::unsigned_integer;
  constexpr DataType type =
      type_with(std::floating_point<T> ? NumberKind::ieee_float : whole, 8 * sizeof(T));
  return type;
}

}  // namespace detail

/// Elements that a call writes. It does not own them, and they need no alignment. A vector, array
/// or span of numbers converts to it; fp16 and bf16 are given as pointer, count and type. Those
/// in a device's memory come from `DeviceMemory::buffer`, or are CUDA's own with `DeviceId::cuda`.
///
/// Thread safety: a plain value.
struct Buffer {
  void* data = nullptr;
  std::size_t count = 0;
  DataType type = DataType::uint8;
  DeviceId device = DeviceId::cpu;
  ForeignType foreign = ForeignType::none;

  Buffer() = default;
  Buffer(void* first, std::size_t elements, DataType element_type,
         ForeignType held = ForeignType::none, DeviceId where = DeviceId::cpu)
      : data(first), count(elements), type(element_type), device(where), foreign(held) {}
  template <detail::ElementRange R>
  requires(!std::is_const_v<std::remove_reference_t<std::ranges::range_reference_t<R>>>)
      Buffer(R&& range)
      : Buffer(std::ranges::data(range), std::ranges::size(range),
               detail::type_of<std::ranges::range_value_t<R>>()) {}
};

/// Elements that a call only reads; otherwise like `Buffer`.
///
/// Thread safety: a plain value.
struct ConstBuffer {
  const void* data = nullptr;
  std::size_t count = 0;
  DataType type = DataType::uint8;
  DeviceId device = DeviceId::cpu;
  ForeignType foreign = ForeignType::none;

  ConstBuffer() = default;
  ConstBuffer(const void* first, std::size_t elements, DataType element_type,
              ForeignType held = ForeignType::none, DeviceId where = DeviceId::cpu)
      : data(first), count(elements), type(element_type), device(where), foreign(held) {}
  // The two have one layout. Copying the small fields one by one would slow a small call.
  ConstBuffer(Buffer buffer) : ConstBuffer(std::bit_cast<ConstBuffer>(buffer)) {}
  template <detail::ElementRange R>
  ConstBuffer(R&& range)
      : ConstBuffer(std::ranges::data(range), std::ranges::size(range),
                    detail::type_of<std::ranges::range_value_t<R>>()) {}
};

}  // namespace plait
