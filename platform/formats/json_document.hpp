#pragma once

// JSON for files that people write: every refusal is an `invalid_argument` error with a place.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace plait {

/// A value of a document that outlives it, and its place there, as in `server_list[1].device`.
class JsonValue {
 public:
  JsonValue(const nlohmann::json& value, std::string place)
      : value_(&value), place_(std::move(place)) {}

  /// A key may be in any letter case, and have spaces around it. A member that is null or an empty
  /// string counts as absent.
  [[nodiscard]] std::optional<JsonValue> find(std::string_view key) const;
  [[nodiscard]] JsonValue at(std::string_view key) const;
  [[nodiscard]] std::vector<std::string> keys() const;

  /// Of a list.
  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] JsonValue operator[](std::size_t index) const;

  [[nodiscard]] bool is_string() const;

  /// Each takes a string or a number.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string trimmed_text() const;
  [[nodiscard]] std::uint32_t whole_number(std::uint32_t most) const;

  /// Each takes only its own kind of value, though 3.0 is an integer.
  [[nodiscard]] std::int64_t integer(std::int64_t least, std::int64_t most) const;
  [[nodiscard]] double number() const;
  [[nodiscard]] bool boolean() const;

  [[nodiscard]] const std::string& place() const { return place_; }
  [[noreturn]] void refuse(std::string_view cause) const;

 private:
  /// Null if there is none.
  [[nodiscard]] const nlohmann::json* member(std::string_view key) const;
  [[noreturn]] void refuse_as_not(std::string_view wanted) const;

  const nlohmann::json* value_;
  std::string place_;
};

class JsonDocument {
 public:
  static constexpr std::size_t most_depth = 64;
  /// In memory, a value takes many times the bytes of its shortest text.
  static constexpr std::size_t most_values = std::size_t{1} << 24U;

  /// Takes UTF-8, with or without a byte order mark. Refuses an object that repeats a key.
  explicit JsonDocument(std::string_view text);

  [[nodiscard]] JsonValue root() const { return {*root_, ""}; }

 private:
  std::shared_ptr<const nlohmann::json> root_;
};

/// `text` as a JSON string for a message: on one line, and cut short if it is long.
std::string in_quotes(std::string_view text);

/// Decimal digits, perhaps with spaces around them.
std::optional<std::uint32_t> parse_whole_number(std::string_view text);

}  // namespace plait
