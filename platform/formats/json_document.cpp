#include "platform/formats/json_document.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <set>
#include <vector>

#include "interfaces/host/text.hpp"
#include "plait/error.hpp"

namespace plait {
namespace {

using nlohmann::json;

constexpr std::size_t most_shown_bytes = 80;

[[noreturn]] void refuse_at(std::string_view place, std::string_view cause) {
  throw Error(ErrorKind::invalid_argument,
              fmt::format("{}: {}", place.empty() ? "top level" : place, cause));
}

std::string line_and_column(std::string_view text, std::size_t offset) {
  const std::string_view before = text.substr(0, offset);
  const std::string_view line = before.substr(before.rfind('\n') + 1);
  const auto starts_character = [](unsigned char byte) { return (byte & 0xc0U) != 0x80; };
  return fmt::format("line {}, column {}", std::ranges::count(before, '\n') + 1,
                     std::ranges::count_if(line, starts_character) + 1);
}

/// The parser would take a zero byte for the end of the text.
void check_encoding(std::string_view text) {
  const std::size_t zero = text.find('\0');
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") || zero < 2) {
    refuse_at("line 1, column 1", "the text is UTF-16, UTF-32 or binary; save it as UTF-8");
  }
  if (zero != std::string_view::npos) {
    refuse_at(line_and_column(text, zero), "not valid JSON: a zero byte");
  }
}

/// A first pass, which builds nothing: it checks the syntax, the limits and the keys.
class Inspector final : public nlohmann::json_sax<json> {
 public:
  explicit Inspector(std::string_view text) : text_(text) {}

  bool null() override { return count_value(); }
  bool boolean(bool /*value*/) override { return count_value(); }
  bool number_integer(number_integer_t /*value*/) override { return count_value(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return count_value(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override {
    return count_value();
  }
  bool string(std::string& /*value*/) override { return count_value(); }
  bool binary(binary_t& /*value*/) override { return count_value(); }
  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool start_array(std::size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(std::string& name) override {
    const auto [entry, is_new] = open_.back().keys.insert(name);
    if (!is_new) refuse(fmt::format("the key {} is used twice", in_quotes(name)));
    open_.back().key = *entry;
    return true;
  }

  bool parse_error(std::size_t bytes_read, const std::string& token,
                   const json::exception& error) override {
    // The library's words, without its own prefix and its echo of a token of any length.
    std::string cause = error.what();
    const std::size_t dash = cause.find(" - ");
    cause.erase(0, dash == std::string::npos ? cause.find(' ') + 1 : dash + 3);
    if (const std::size_t echo = cause.find("; last read: '"); echo != std::string::npos) {
      cause.erase(echo, std::string_view("; last read: ''").size() + token.size());
    }
    refuse_at(line_and_column(text_, std::max<std::size_t>(bytes_read, 1) - 1),
              "not valid JSON: " + cause.substr(0, 2 * most_shown_bytes));
  }

 private:
  /// An object or a list that has not ended yet.
  struct Container {
    std::set<std::string> keys;
    std::string_view key;  ///< The latest.
    std::size_t values = 0;
  };

  bool count_value() {
    if (!open_.empty()) ++open_.back().values;
    if (++values_ > JsonDocument::most_values) {
      refuse(fmt::format("the text has more than {} values", JsonDocument::most_values));
    }
    return true;
  }

  bool enter() {
    count_value();
    open_.emplace_back();
    if (open_.size() > JsonDocument::most_depth) {
      refuse(fmt::format("values are nested more than {} deep", JsonDocument::most_depth));
    }
    return true;
  }

  bool leave() {
    open_.pop_back();
    return true;
  }

  /// At the innermost container.
  [[noreturn]] void refuse(std::string_view cause) const {
    std::string place;
    for (std::size_t depth = 0; depth + 1 < open_.size(); ++depth) {
      const Container& container = open_[depth];
      if (container.keys.empty()) {
        place += fmt::format("[{}]", container.values - 1);
        continue;
      }
      const std::string key = in_quotes(container.key);
      if (!place.empty()) place += '.';
      place.append(key, 1, key.size() - 2);
    }
    refuse_at(place, cause);
  }

  std::string_view text_;
  std::vector<Container> open_;
  std::size_t values_ = 0;
};

}  // namespace

JsonDocument::JsonDocument(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  check_encoding(text);
  Inspector inspector(text);
  json::sax_parse(text, &inspector);
  root_ = std::make_shared<const json>(json::parse(text));
}

const json* JsonValue::member(std::string_view key) const {
  if (!value_->is_object()) refuse_as_not("an object");
  const json* found = nullptr;
  for (const auto& [name, value] : value_->get_ref<const json::object_t&>()) {
    if (!is_word(name, key)) continue;
    if (found != nullptr)
      refuse(fmt::format("the key {} is used twice, in different spellings", in_quotes(key)));
    found = &value;
  }
  return found;
}

std::optional<JsonValue> JsonValue::find(std::string_view key) const {
  const json* value = member(key);
  if (value == nullptr || value->is_null()) return std::nullopt;
  if (value->is_string() && value->get_ref<const std::string&>().empty()) return std::nullopt;
  return JsonValue(*value, fmt::format("{}{}{}", place_, place_.empty() ? "" : ".", key));
}

JsonValue JsonValue::at(std::string_view key) const {
  if (std::optional<JsonValue> value = find(key)) return *std::move(value);
  refuse(fmt::format("{} is {}", key, member(key) != nullptr ? "empty" : "missing"));
}

std::vector<std::string> JsonValue::keys() const {
  if (!value_->is_object()) refuse_as_not("an object");
  std::vector<std::string> names;
  for (const auto& item : value_->items()) names.push_back(item.key());
  return names;
}

std::size_t JsonValue::size() const {
  if (!value_->is_array()) refuse_as_not("a list");
  return value_->size();
}

JsonValue JsonValue::operator[](std::size_t index) const {
  return {value_->at(index), fmt::format("{}[{}]", place_, index)};
}

bool JsonValue::is_string() const { return value_->is_string(); }

std::string JsonValue::text() const {
  if (value_->is_string()) return value_->get<std::string>();
  if (!value_->is_number()) refuse_as_not("a string or a number");
  // Some writers of JSON have no integers, and give 3.0 for 3.
  return value_->is_number_float() ? fmt::to_string(value_->get<double>()) : value_->dump();
}

std::string JsonValue::trimmed_text() const { return std::string(trimmed(text())); }

std::uint32_t JsonValue::whole_number(std::uint32_t most) const {
  if (value_->is_string() || value_->is_number()) {
    const std::optional<std::uint32_t> number = parse_whole_number(text());
    if (number && *number <= most) return *number;
  }
  refuse_as_not(fmt::format("a whole number from 0 to {}", most));
}

std::int64_t JsonValue::integer(std::int64_t least, std::int64_t most) const {
  if (value_->is_number()) {
    const std::string digits = text();
    const char* const end = digits.data() + digits.size();
    std::int64_t whole = 0;
    const auto [rest, error] = std::from_chars(digits.data(), end, whole);
    if (error == std::errc{} && rest == end && whole >= least && whole <= most) return whole;
  }
  refuse_as_not(least == INT64_MIN ? "a whole number of 64 bits"
                                   : fmt::format("a whole number from {} to {}", least, most));
}

double JsonValue::number() const {
  if (!value_->is_number()) refuse_as_not("a number");
  return value_->get<double>();
}

bool JsonValue::boolean() const {
  if (!value_->is_boolean()) refuse_as_not("true or false");
  return value_->get<bool>();
}

void JsonValue::refuse(std::string_view cause) const { refuse_at(place_, cause); }

void JsonValue::refuse_as_not(std::string_view wanted) const {
  std::string found = value_->is_array() ? "a list" : "an object";
  if (value_->is_primitive()) found = value_->is_string() ? in_quotes(text()) : value_->dump();
  refuse(fmt::format("expected {}, but found {}", wanted, found));
}

std::string in_quotes(std::string_view text) {
  std::string shown(text.substr(0, most_shown_bytes));
  if (shown.size() < text.size()) shown += "...";
  return json(shown).dump(-1, ' ', false, json::error_handler_t::replace);
}

std::optional<std::uint32_t> parse_whole_number(std::string_view text) {
  text = trimmed(text);
  std::uint32_t number = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || rest != text.data() + text.size()) return std::nullopt;
  return number;
}

}  // namespace plait
