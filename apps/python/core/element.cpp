#include "apps/python/core/element.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>

#include "apps/python/core/errors.hpp"

namespace plait::python {
namespace {

using namespace std::string_view_literals;

// Both in the order of their enum.
constexpr std::array op_names{"sum"sv, "prod"sv,    "min"sv,    "max"sv,
                              "avg"sv, "bit_and"sv, "bit_or"sv, "bit_xor"sv};
constexpr std::array type_names{"int8",   "int16",  "int32",   "int64",    "uint8",   "uint16",
                                "uint32", "uint64", "float16", "bfloat16", "float32", "float64"};

Op op_named(const std::string& name) {
  const auto* found = std::ranges::find(op_names, name);
  if (found != op_names.end()) return static_cast<Op>(found - op_names.begin());
  std::string valid;
  for (const std::string_view each : op_names) (valid += valid.empty() ? "" : ", ") += each;
  refuse_value("op is \"" + name + "\"; give one of " + valid);
}

}  // namespace

std::string Element::name() const {
  if (kind == Kind::number) return type_names.at(static_cast<std::size_t>(type));
  if (kind == Kind::complex) return "complex" + std::to_string(16 * size_of(type));
  return kind == Kind::boolean ? "bool" : label;
}

Op Element::op(const std::string& op_name) const {
  const Op asked = op_named(op_name);
  if (kind == Kind::number) return asked;
  if (kind == Kind::complex && (asked == Op::sum || asked == Op::avg)) return asked;
  if (kind == Kind::boolean && asked != Op::avg) {
    // As numpy.add and numpy.multiply have it.
    if (asked == Op::sum) return Op::max;
    return asked == Op::prod ? Op::min : asked;
  }
  refuse_type("op \"" + op_name + "\" does not take elements of " + name());
}

Element element_of(char code, std::size_t bytes) {
  using enum DataType;
  using Kind = Element::Kind;
  const std::size_t width = code == 'c' ? 2 : 1;
  if (std::has_single_bit(bytes) && bytes >= width && bytes <= 8 * width) {
    const auto size = static_cast<std::size_t>(std::countr_zero(bytes / width));
    if (code == 'b' && size == 0) return {Kind::boolean};
    if (code == 'i') return {Kind::number, std::array{int8, int16, int32, int64}[size]};
    if (code == 'u') return {Kind::number, std::array{uint8, uint16, uint32, uint64}[size]};
    if ((code == 'f' || code == 'c') && size > 0) {
      return {code == 'c' ? Kind::complex : Kind::number, std::array{fp16, fp32, fp64}[size - 1],
              width};
    }
  }
  return {Kind::opaque, uint8, bytes};
}

}  // namespace plait::python
