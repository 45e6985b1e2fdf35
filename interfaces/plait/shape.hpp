#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plait/export.hpp"

namespace plait {

namespace detail {
struct SizeParts;
struct SizeTerm;
}  // namespace detail

/// At most 8 extents. A scalar has none.
using Shape = std::vector<std::int64_t>;

/// What a named size is in one run.
struct SizeValue {
  std::string_view name;
  std::int64_t value = 0;
};

/// A whole number that may be known only when a graph runs: a constant, a name such as `"tokens"`,
/// or an expression such as `"2 * tokens + 1"`. A name is never negative, and has no maximum.
///
/// Division rounds down, and gives 0 for a divisor of 0. Sizes are equal if they multiply out to
/// the same terms. Whatever is refused, an overflow too, throws `invalid_argument`.
///
/// Thread safety: a plain value.
class PLAIT_API Size {
 public:
  Size() = default;
  template <std::integral Whole>
  Size(Whole number) : constant_(static_cast<std::int64_t>(number)) {}
  /// Names, integers, `+ - * // %`, `min(a, b)`, `max(a, b)` and brackets.
  Size(const std::string& text);
  Size(const char* text) : Size(std::string(text)) {}

  [[nodiscard]] bool is_constant() const { return !terms_; }
  /// Refuses a size that is not constant.
  [[nodiscard]] std::int64_t value() const { return is_constant() ? constant_ : at({}); }
  /// Refuses a size with a name that has no value.
  [[nodiscard]] std::int64_t at(std::span<const SizeValue> values) const;
  /// Sorted. They last as long as the size or a copy of it.
  [[nodiscard]] std::vector<std::string_view> names() const;
  /// As the constructor reads it.
  [[nodiscard]] std::string text() const;

  static Size min(const Size& a, const Size& b);
  static Size max(const Size& a, const Size& b);

  friend Size operator+(const Size& a, const Size& b) { return sum(a, 1, b); }
  friend Size operator-(const Size& a, const Size& b) { return sum(a, -1, b); }
  friend Size operator-(const Size& a) { return sum(0, -1, a); }
  friend Size operator*(const Size& a, const Size& b) { return product(a, b); }
  friend Size operator/(const Size& a, const Size& b) { return quotient(a, b); }
  friend Size operator%(const Size& a, const Size& b) { return a - (a / b * b); }
  friend bool operator==(const Size& a, const Size& b) {
    return a.constant_ == b.constant_ && (a.terms_ == b.terms_ || have_equal_terms(a, b));
  }

 private:
  friend struct detail::SizeParts;
  static Size sum(const Size& a, std::int64_t times, const Size& b);
  static Size product(const Size& a, const Size& b);
  static Size quotient(const Size& a, const Size& b);
  static bool have_equal_terms(const Size& a, const Size& b);

  std::int64_t constant_ = 0;
  std::shared_ptr<const std::vector<detail::SizeTerm>> terms_;
};

/// A shape or an offset whose entries may have names, as in `{"batch", "tokens", 768}`.
///
/// Thread safety: a plain value.
struct Sizes : std::vector<Size> {
  using vector::vector;
  Sizes(const Shape& numbers) : vector(numbers.begin(), numbers.end()) {}

  [[nodiscard]] Shape with(std::span<const SizeValue> values) const {
    Shape shape;
    shape.reserve(size());
    for (const Size& extent : *this) shape.push_back(extent.at(values));
    return shape;
  }

  friend bool operator==(const Sizes& a, const Sizes& b) {
    return static_cast<const vector&>(a) == static_cast<const vector&>(b);
  }
};

}  // namespace plait
