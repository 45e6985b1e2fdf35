// Sizes as text, in Python's notation.

#include <fmt/format.h>

#include <cctype>
#include <charconv>

#include "interfaces/graph/require.hpp"
#include "interfaces/graph/size.hpp"

namespace plait {
namespace {

class SizeParser {
 public:
  explicit SizeParser(std::string_view text) : all_(text), rest_(text) {}

  Size parse() {
    const Size size = sum();
    if (!rest_.empty()) refuse();
    return size;
  }

 private:
  static constexpr int most_depth = 64;

  [[noreturn]] void refuse() const {
    ir::refuse(fmt::format(
        "\"{}\" is no size; write a name such as tokens, or an expression such as 2 * tokens + 1, "
        "with + - * // % min and max",
        all_.substr(0, 200)));
  }

  bool take(std::string_view symbol) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t"), rest_.size()));
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(symbol.size());
    return true;
  }

  Size sum_before(std::string_view symbol) {
    const Size size = sum();
    if (!take(symbol)) refuse();
    return size;
  }

  Size sum() {
    ir::require(++depth_ <= most_depth, "a size is nested more than {} deep", most_depth);
    Size size = product();
    while (true) {
      const bool subtracts = take("-");
      if (!subtracts && !take("+")) break;
      size = subtracts ? size - product() : size + product();
    }
    --depth_;
    return size;
  }

  Size product() {
    Size size = operand();
    while (true) {
      if (take("*")) {
        size = size * operand();
      } else if (take("//")) {
        size = size / operand();
      } else if (take("%")) {
        size = size % operand();
      } else {
        return size;
      }
    }
  }

  template <class Whole>
  Whole number() {
    Whole value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) refuse();
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  Size operand() { return take("-") ? -unsigned_operand() : unsigned_operand(); }

  Size unsigned_operand() {
    if (take("(")) return sum_before(")");
    if (take("$")) return ir::index_numbered(number<std::uint32_t>());
    if (take("@")) return ir::element_numbered(number<std::uint32_t>());
    const auto is_in_name = [](unsigned char letter) {
      return std::isalnum(letter) != 0 || letter == '_';
    };
    const std::string name(rest_.begin(), std::ranges::find_if_not(rest_, is_in_name));
    if (name.empty() || std::isdigit(name[0]) != 0) return number<std::int64_t>();
    rest_.remove_prefix(name.size());
    if ((name != "min" && name != "max") || !take("(")) return ir::size_named(name);
    const Size a = sum_before(",");
    const Size b = sum_before(")");
    return name == "min" ? Size::min(a, b) : Size::max(a, b);
  }

  std::string_view all_;
  std::string_view rest_;
  int depth_ = 0;
};

}  // namespace

Size::Size(const std::string& text) : Size(SizeParser(text).parse()) {}

std::string Size::text() const {
  std::string text;
  const auto append = [&](const detail::SizeTerm& term) {
    std::string digits = fmt::to_string(term.coefficient);
    if (term.coefficient < 0) digits.erase(0, 1);
    std::vector<std::string_view> factors;
    if (digits != "1" || term.atoms.empty()) factors.emplace_back(digits);
    for (const auto& atom : term.atoms) factors.emplace_back(atom->text);
    if (term.coefficient < 0 || !text.empty())
      text += text.empty() ? "-" : term.coefficient < 0 ? " - " : " + ";
    text += fmt::to_string(fmt::join(factors, "*"));
  };
  // What is added comes before what is taken away, as in `100 - 64*$0`.
  for (const bool negative : {false, true}) {
    for (const detail::SizeTerm& term : detail::SizeParts::terms_of(*this)) {
      if ((term.coefficient < 0) == negative) append(term);
    }
    if (constant_ != 0 && (constant_ < 0) == negative) append({constant_});
  }
  return text.empty() ? "0" : text;
}

}  // namespace plait
