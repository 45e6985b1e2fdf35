#include "apps/cli/sizes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string_view>

#include "interfaces/host/text.hpp"
#include "plait/error.hpp"

namespace plait {
namespace {

constexpr std::size_t default_first = 16;
constexpr std::size_t default_last = std::size_t{64} << 20U;
constexpr std::size_t most_sizes = 1'000'000;

/// The power of two that a unit stands for.
std::optional<int> exponent_of(std::string_view text) {
  const std::string unit = lower_case(trimmed(text));
  if (unit.empty() || unit == "b") return 0;
  const std::size_t prefix = std::string_view("kmg").find(unit.front());
  const std::string rest = unit.substr(1);
  if (prefix == std::string_view::npos || !(rest.empty() || rest == "b" || rest == "ib")) {
    return std::nullopt;
  }
  return 10 * static_cast<int>(prefix + 1);
}

}  // namespace

std::size_t parse_bytes(const std::string& text) {
  const std::string bare(trimmed(text));
  const char* const end = bare.data() + bare.size();
  double number = 0;
  const auto [unit, error] = std::from_chars(bare.data(), end, number, std::chars_format::fixed);
  const std::optional<int> exponent = exponent_of({unit, end});
  const double bytes = std::ldexp(number, exponent.value_or(0));
  if (error != std::errc{} || !exponent || std::isnan(bytes) || bytes < 0 || bytes >= 0x1p53) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("\"{}\" is not a size; write it like 4096, 4K, 64M or 1G", text));
  }
  return static_cast<std::size_t>(bytes);
}

std::vector<std::size_t> size_series(const std::optional<std::string>& first,
                                     const std::optional<std::string>& last, std::size_t factor,
                                     std::size_t step) {
  std::size_t size = first ? parse_bytes(*first) : default_first;
  const std::size_t limit = last ? parse_bytes(*last) : std::max(size, default_last);
  if (first && size > limit) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("the first size (-b {}) is above the last (-e {})", size, limit));
  }
  size = std::min(size, limit);
  std::vector<std::size_t> sizes{size};
  if (factor == 1 && size < limit) {
    if (step == 0 || (limit - size) / step > most_sizes) {
      throw Error(
          ErrorKind::invalid_argument,
          fmt::format("a step of {} bytes makes more than {} sizes; raise -i", step, most_sizes));
    }
    while (limit - size >= step) sizes.push_back(size += step);
  }
  while (factor > 1 && limit > 0 && size <= limit / factor) {
    size = std::max<std::size_t>(size * factor, 1);
    sizes.push_back(size);
  }
  return sizes;
}

}  // namespace plait
