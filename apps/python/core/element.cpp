#include "apps/python/core/element.hpp"

#include <algorithm>
#include <array>
#include <string_view>

#include "apps/python/core/errors.hpp"

namespace plait::python {
namespace {

using namespace std::string_view_literals;

// In the order of their enum.
constexpr std::array op_names{"sum"sv, "prod"sv,    "min"sv,    "max"sv,
                              "avg"sv, "bit_and"sv, "bit_or"sv, "bit_xor"sv};

Op op_named(const std::string& name) {
  const auto* found = std::ranges::find(op_names, name);
  if (found != op_names.end()) return static_cast<Op>(found - op_names.begin());
  std::string valid;
  for (const std::string_view each : op_names) (valid += valid.empty() ? "" : ", ") += each;
  refuse_value("op is \"" + name + "\"; give one of " + valid);
}

std::optional<NumberKind> number_kind_of(char code) {
  if (code == 'f' || code == 'c') return NumberKind::ieee_float;
  if (code == 'i') return NumberKind::signed_integer;
  return code == 'u' ? std::optional(NumberKind::unsigned_integer) : std::nullopt;
}

}  // namespace

std::string Element::name() const {
  if (kind == Kind::number) return std::string(traits_of(type).python_name);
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
  using Kind = Element::Kind;
  if (code == 'b' && bytes == 1) return {Kind::boolean};
  const std::size_t width = code == 'c' ? 2 : 1;
  const std::optional<NumberKind> kind = number_kind_of(code);
  if (kind && bytes % width == 0) {
    if (const DataType type = type_with(*kind, 8 * bytes / width); is_valid(type))
      return {code == 'c' ? Kind::complex : Kind::number, type, width};
  }
  return {Kind::opaque, DataType::uint8, bytes};
}

std::optional<Element> element_named(std::string_view name, std::size_t bytes) {
  const auto* found = std::ranges::find(type_traits, name, &TypeTraits::python_name);
  if (found == type_traits.end() || !found->npy_code.empty() || size_of(found->type) != bytes)
    return std::nullopt;
  return Element{.type = found->type};
}

}  // namespace plait::python
