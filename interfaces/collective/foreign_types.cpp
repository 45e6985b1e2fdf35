// The numbers are, in order: none, unknown, the fixed names, each kind of time with each unit, each
// kind of string with each length, and then digests.

#include "interfaces/collective/foreign_types.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <optional>

#include "interfaces/collective/vocabulary.hpp"

namespace plait {
namespace {

constexpr auto fixed_type_names = std::to_array<std::string_view>(
    {"bool", "complex64", "complex128", "complex32", "complex256", "float128", "float8_e3m4",
     "float8_e4m3", "float8_e4m3b11fnuz", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2",
     "float8_e5m2fnuz", "float8_e8m0fnu", "float4_e2m1fn_x2"});
/// These keep their digests as numbers, and are told by those.
constexpr auto digested_type_names =
    std::to_array<std::string_view>({"Python numbers", "Python objects"});
constexpr auto time_kinds = std::to_array<std::string_view>({"datetime64", "timedelta64"});
constexpr auto time_units =
    std::to_array<std::string_view>({"", "[Y]", "[M]", "[W]", "[D]", "[h]", "[m]", "[s]", "[ms]",
                                     "[us]", "[ns]", "[ps]", "[fs]", "[as]"});
constexpr std::string_view string_kinds = "SUV";
constexpr std::size_t string_lengths = 1024;

constexpr std::size_t first_fixed = 2;
constexpr std::size_t first_time = first_fixed + fixed_type_names.size();
constexpr std::size_t first_string = first_time + (time_kinds.size() * time_units.size());
constexpr std::size_t first_digest = first_string + (string_kinds.size() * string_lengths);

std::optional<std::size_t> place_in(const auto& names, std::string_view name) {
  const auto place = static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
  return place < names.size() ? std::optional(place) : std::nullopt;
}

std::optional<std::size_t> number_of_time(std::string_view name) {
  const std::size_t split = std::min(name.find('['), name.size());
  const auto kind = place_in(time_kinds, name.substr(0, split));
  const auto unit = place_in(time_units, name.substr(split));
  if (!kind || !unit) return std::nullopt;
  return first_time + (*kind * time_units.size()) + *unit;
}

std::optional<std::size_t> number_of_string(std::string_view name) {
  if (name.empty()) return std::nullopt;
  const std::size_t kind = string_kinds.find(name[0]);
  std::size_t length = 0;
  const char* end = name.data() + name.size();
  const auto [read_to, error] = std::from_chars(&name.front() + 1, end, length);
  if (kind == std::string_view::npos || error != std::errc() || read_to != end ||
      length >= string_lengths)
    return std::nullopt;
  return first_string + (kind * string_lengths) + length;
}

std::size_t digest_of_name(std::string_view name) {
  std::uint64_t hash = 0;
  for (const char letter : name)
    hash = (hash + static_cast<unsigned char>(letter) + (hash >> 29U)) * 0x9e3779b97f4a7c15U;
  return first_digest + ((hash >> 24U) % ((std::size_t{1} << foreign_type_bits) - first_digest));
}

}  // namespace

ForeignType foreign_type_of(std::string_view name) {
  if (const auto place = place_in(fixed_type_names, name)) return ForeignType(first_fixed + *place);
  if (const auto number = number_of_time(name)) return ForeignType(*number);
  if (const auto number = number_of_string(name)) return ForeignType(*number);
  return ForeignType(digest_of_name(name));
}

std::string name_of(ForeignType foreign) {
  const auto number = static_cast<std::size_t>(foreign);
  if (number < first_time) return std::string(fixed_type_names.at(number - first_fixed));
  if (number < first_string) {
    return fmt::format("{}{}", time_kinds.at((number - first_time) / time_units.size()),
                       time_units.at((number - first_time) % time_units.size()));
  }
  if (number < first_digest) {
    return fmt::format("{}{}", string_kinds[(number - first_string) / string_lengths],
                       (number - first_string) % string_lengths);
  }
  for (const std::string_view name : digested_type_names) {
    if (digest_of_name(name) == number) return std::string(name);
  }
  return fmt::format("type {:05x}", number);
}

std::string describe_type(DataType type, ForeignType foreign) {
  if (!has_name(foreign)) return std::string(name_of(type));
  return fmt::format("{} holding {}", name_of(type), name_of(foreign));
}

}  // namespace plait
