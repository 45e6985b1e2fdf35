#pragma once

// The types of elements. All that Plait knows about a type is its row in `type_traits`.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace plait {

/// Files and frames hold these numbers, so a new type comes last.
enum class DataType : std::uint8_t {
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  fp16,
  bf16,
  fp32,
  fp64,
};

/// A `brain_float` follows IEEE 754's rules too, but has the exponent of a wider float.
enum class NumberKind : std::uint8_t { signed_integer, unsigned_integer, ieee_float, brain_float };

/// Thread safety: a plain value.
struct TypeTraits {
  DataType type;
  NumberKind kind;
  int bits;
  int exponent_bits;
  /// The numbers that are stored together as one element of a buffer.
  int block_size;
  std::string_view name;
  /// In NumPy, ml_dtypes and PyTorch.
  std::string_view python_name;
  /// In a .npy file; empty if that has none.
  std::string_view npy_code;
};

inline constexpr auto type_traits = std::to_array<TypeTraits>({
    {DataType::int8, NumberKind::signed_integer, 8, 0, 1, "int8", "int8", "i1"},
    {DataType::int16, NumberKind::signed_integer, 16, 0, 1, "int16", "int16", "i2"},
    {DataType::int32, NumberKind::signed_integer, 32, 0, 1, "int32", "int32", "i4"},
    {DataType::int64, NumberKind::signed_integer, 64, 0, 1, "int64", "int64", "i8"},
    {DataType::uint8, NumberKind::unsigned_integer, 8, 0, 1, "uint8", "uint8", "u1"},
    {DataType::uint16, NumberKind::unsigned_integer, 16, 0, 1, "uint16", "uint16", "u2"},
    {DataType::uint32, NumberKind::unsigned_integer, 32, 0, 1, "uint32", "uint32", "u4"},
    {DataType::uint64, NumberKind::unsigned_integer, 64, 0, 1, "uint64", "uint64", "u8"},
    {DataType::fp16, NumberKind::ieee_float, 16, 5, 1, "fp16", "float16", "f2"},
    {DataType::bf16, NumberKind::brain_float, 16, 8, 1, "bf16", "bfloat16", ""},
    {DataType::fp32, NumberKind::ieee_float, 32, 8, 1, "fp32", "float32", "f4"},
    {DataType::fp64, NumberKind::ieee_float, 64, 11, 1, "fp64", "float64", "f8"},
});

/// False for a number that is no type's, as a file or a peer may give.
constexpr bool is_valid(DataType type) {
  return static_cast<std::size_t>(type) < type_traits.size();
}

namespace detail {
inline constexpr TypeTraits no_type{
    static_cast<DataType>(255), NumberKind::unsigned_integer, 0, 0, 1, "unknown", "unknown", ""};
}  // namespace detail

/// A type that is not valid has no bits, and is called "unknown".
constexpr const TypeTraits& traits_of(DataType type) {
  return is_valid(type) ? type_traits[static_cast<std::size_t>(type)] : detail::no_type;
}

/// The type of single numbers of this kind and width. It is not valid if Plait has none.
constexpr DataType type_with(NumberKind kind, std::size_t bits) {
  for (const TypeTraits& row : type_traits) {
    if (row.kind == kind && static_cast<std::size_t>(row.bits) == bits && row.block_size == 1)
      return row.type;
  }
  return detail::no_type.type;
}

namespace detail {
// Every call asks for sizes several times, so each of the 256 numbers has its answer ready.
inline constexpr auto element_bytes = [] {
  std::array<std::uint8_t, 256> bytes{};
  for (const TypeTraits& row : type_traits) {
    bytes[static_cast<std::size_t>(row.type)] =
        static_cast<std::uint8_t>(row.bits * row.block_size / 8);
  }
  return bytes;
}();
}  // namespace detail

/// The bytes of one element.
constexpr std::size_t size_of(DataType type) {
  return detail::element_bytes[static_cast<std::size_t>(type)];
}

constexpr bool is_float(DataType type) {
  const NumberKind kind = traits_of(type).kind;
  return kind == NumberKind::ieee_float || kind == NumberKind::brain_float;
}
/// A float narrower than fp32, in which it is therefore computed.
constexpr bool is_half(DataType type) { return is_float(type) && traits_of(type).bits < 32; }
/// A signed integer.
constexpr bool is_signed(DataType type) {
  return traits_of(type).kind == NumberKind::signed_integer;
}

}  // namespace plait
