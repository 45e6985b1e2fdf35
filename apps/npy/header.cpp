#include "apps/npy/header.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <limits>
#include <optional>
#include <utility>

#include "interfaces/collective/vocabulary.hpp"
#include "plait/error.hpp"

namespace plait::npy {
namespace {

constexpr std::size_t max_dimensions = 64;
constexpr char own_order = std::endian::native == std::endian::little ? '<' : '>';
constexpr char other_order = own_order == '<' ? '>' : '<';

[[noreturn]] void refuse(const std::string& reason) {
  throw Error(ErrorKind::invalid_argument, reason);
}

[[noreturn]] void refuse_type(std::string_view what) {
  refuse(fmt::format(
      "it holds {}; save it as one of int8 to int64, uint8 to uint64, float16, float32 and float64",
      what));
}

std::string_view kind_of(std::string_view code) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kinds{{
      {"b", "booleans"},
      {"c", "complex numbers"},
      {"f", "floats of another width"},
      {"O", "pickled Python objects"},
      {"SU", "strings"},
      {"Mm", "dates or durations"},
      {"V", "raw bytes, as bfloat16 is saved"},
  }};
  for (const auto& [letters, kind] : kinds) {
    if (code.find_first_of(letters) == 0) return kind;
  }
  return "an unknown type";
}

/// Reads the few Python literals that a header holds.
class Parser {
 public:
  explicit Parser(std::string_view text) : size_(text.size()), rest_(text) {}

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail(fmt::format("'{}'", token));
  }

  void expect_end() {
    skip_space();
    if (!rest_.empty()) fail("nothing more");
  }

  /// Calls `item` for each item of a list that ends with `close`, perhaps after a last comma.
  template <class Item>
  void items(std::string_view close, Item item) {
    while (!accept(close)) {
      item();
      if (!accept(",")) return expect(close);
    }
  }

  std::string_view string() {
    const std::string_view quote = accept("\"") ? "\"" : "'";
    if (quote == "'") expect(quote);
    const auto end = std::ranges::find_if(
        rest_, [&](char letter) { return letter == quote[0] || letter < ' ' || letter > '~'; });
    const std::string_view value(rest_.begin(), end);
    rest_.remove_prefix(value.size());
    expect(quote);
    return value;
  }

  bool boolean() {
    if (accept("True")) return true;
    if (!accept("False")) fail("True or False");
    return false;
  }

  Shape shape() {
    Shape extents;
    expect("(");
    items(")", [&] { extents.push_back(extent()); });
    return extents;
  }

 private:
  std::size_t extent() {
    std::size_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error == std::errc::result_out_of_range) refuse("its shape is too large to address");
    if (error != std::errc{}) fail("a size");
    rest_.remove_prefix(end - rest_.data());
    accept("L");  // Python 2 wrote (3L, 4L).
    return value;
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  [[noreturn]] void fail(std::string_view expected) const {
    refuse(fmt::format("its header is damaged: expected {} at character {}", expected,
                       size_ - rest_.size()));
  }

  std::size_t size_;
  std::string_view rest_;
};

DataType parse_descr(std::string_view descr, Booleans booleans) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  if (code == "b1" && booleans == Booleans::as_uint8) return DataType::uint8;
  const auto* found = std::ranges::find(type_traits, code, &TypeTraits::npy_code);
  if (code.empty() || found == type_traits.end()) {
    refuse_type(fmt::format("{} ('{:.32}')", kind_of(code), descr));
  }
  return found->type;
}

}  // namespace

Header parse_header(std::string_view text, Booleans booleans) {
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
  Parser parser(text);
  parser.expect("{");
  parser.items("}", [&] {
    const std::string_view key = parser.string();
    parser.expect(":");
    if (key == "descr") {
      if (parser.accept("[")) refuse_type("a structured type");
      descr = parser.string();
    } else if (key == "fortran_order") {
      fortran_order = parser.boolean();
    } else if (key == "shape") {
      shape = parser.shape();
    } else {
      refuse(fmt::format("its header has the unknown key '{:.32}'", key));
    }
  });
  parser.expect_end();
  if (!descr || !fortran_order || !shape) {
    refuse("its header lacks one of 'descr', 'fortran_order' and 'shape'");
  }
  return {parse_descr(*descr, booleans), *shape, *fortran_order, descr->starts_with(other_order),
          descr->ends_with("b1")};
}

std::string format_header(DataType type, const Shape& shape) {
  const std::string_view code = traits_of(type).npy_code;
  if (code.empty()) refuse(fmt::format("NumPy has no {}; convert it to fp32", name_of(type)));
  return fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': {}, }}",
                     size_of(type) == 1 ? '|' : own_order, code, format_shape(shape));
}

std::size_t data_bytes(DataType type, const Shape& shape) {
  if (shape.size() > max_dimensions) {
    refuse(fmt::format("it has {} dimensions; the limit is {}", shape.size(), max_dimensions));
  }
  // As in NumPy, an extent of 0 does not excuse the others.
  constexpr std::size_t max_bytes = std::numeric_limits<std::ptrdiff_t>::max();
  std::size_t bytes = size_of(type);
  for (const std::size_t extent : shape) {
    if (extent > max_bytes / bytes) {
      refuse(fmt::format("its shape {} is too large to address", format_shape(shape)));
    }
    bytes *= std::max<std::size_t>(extent, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bytes;
}

std::string format_shape(const Shape& shape) {
  return fmt::format("({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

}  // namespace plait::npy
