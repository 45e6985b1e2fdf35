#include "platform/formats/message_json.hpp"

#include <fmt/format.h>

#include <cctype>
#include <charconv>
#include <cmath>
#include <iterator>
#include <nlohmann/json.hpp>
#include <optional>

#include "interfaces/graph/shape.hpp"
#include "interfaces/host/text.hpp"
#include "interfaces/schemas/graph_file.capnp.h"

namespace plait {
namespace {

using capnp::DynamicList;
using capnp::DynamicStruct;
using capnp::DynamicValue;
using Field = capnp::StructSchema::Field;

std::optional<Field> list_named(capnp::StructSchema parent, const std::string& name,
                                capnp::schema::Type::Which element) {
  KJ_IF_MAYBE (field, parent.findFieldByName(name)) {
    const capnp::Type type = field->getType();
    if (type.isList() && type.asList().whichElementType() == element) return *field;
  }
  return std::nullopt;
}

constexpr std::string_view sizes_suffix = "Sizes";

/// The field `xSizes` that shares the key of `x`.
std::optional<Field> sizes_beside(Field field) {
  const capnp::Type type = field.getType();
  if (!type.isList() || !type.asList().getElementType().isInt64()) return std::nullopt;
  return list_named(field.getContainingStruct(),
                    fmt::format("{}{}", field.getProto().getName().cStr(), sizes_suffix),
                    capnp::schema::Type::TEXT);
}

bool has_own_key(Field field) {
  std::string_view name = field.getProto().getName().cStr();
  if (!name.ends_with(sizes_suffix)) return true;
  name.remove_suffix(sizes_suffix.size());
  const auto numbers =
      list_named(field.getContainingStruct(), std::string(name), capnp::schema::Type::INT64);
  return !numbers || sizes_beside(*numbers) != field;
}

std::string key_of(Field field) {
  std::string key;
  for (const char letter : field.getProto().getName()) {
    if (std::isupper(letter) != 0) key += '_';
    key += letter;
  }
  return lower_case(key);
}

bool is_plain_integer(std::string_view text) {
  std::int64_t number = 0;
  return std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc{} &&
         std::to_string(number) == text;
}

class JsonWriter {
 public:
  /// It writes a file, unless it is given `show`.
  explicit JsonWriter(const ShowUnsigned* show = nullptr) : show_(show) {}

  std::string finish(DynamicStruct::Reader root) {
    write_object(root, 0);
    return std::move(text_);
  }

 private:
  [[nodiscard]] bool is_file() const { return show_ == nullptr; }

  [[noreturn]] static void refuse(std::string_view cause) {
    ir::refuse(fmt::format("{}; save it in the binary form", cause));
  }

  void write(const DynamicValue::Reader& value, Field field, int depth) {
    if (++values_ > JsonDocument::most_values && is_file())
      refuse(fmt::format("as JSON it has more than {} values", JsonDocument::most_values));
    switch (value.getType()) {
      case DynamicValue::STRUCT:
        return write_object(value.as<DynamicStruct>(), depth);
      case DynamicValue::LIST:
        return write_list(value.as<DynamicList>(), field, depth);
      case DynamicValue::TEXT:
        return write_text(value.as<capnp::Text>(), field);
      case DynamicValue::DATA: {
        const auto bytes = value.as<capnp::Data>().asChars();
        return print("\"{}\"", to_hex({bytes.begin(), bytes.size()}));
      }
      case DynamicValue::BOOL:
        return print("{}", value.as<bool>());
      case DynamicValue::ENUM:
        if (is_file()) return print("{}", value.as<file::Choice>() == file::Choice::YES);
        return print("{}", value.as<capnp::DynamicEnum>().getRaw());
      case DynamicValue::FLOAT:
        return write_float(value.as<double>());
      case DynamicValue::INT:
        return print("{}", value.as<std::int64_t>());
      case DynamicValue::UINT:
        if (is_file()) return print("{}", value.as<std::uint64_t>());
        return print("{}", (*show_)(field, value.as<std::uint64_t>()));
      default:
        return print("null");
    }
  }

  /// What stands before an element. `indent` is that of one with a line of its own, or 0.
  void separate(bool is_first, int indent) {
    if (!is_first) text_ += ',';
    if (!is_file()) return;
    if (indent > 0) return print("\n{:{}}", "", indent);
    if (!is_first) text_ += ' ';
  }

  void write_object(DynamicStruct::Reader object, int depth) {
    text_ += '{';
    bool is_first = true;
    for (const Field field : object.getSchema().getFields()) {
      const std::optional<Field> shown = shown_for(object, field);
      if (!shown) continue;
      separate(std::exchange(is_first, false), depth == 0 ? 2 : 0);
      if (is_file()) {
        print("\"{}\": ", key_of(field));
      } else {
        write_text(field.getProto().getName(), field);
        text_ += ':';
      }
      write(object.get(*shown), *shown, depth + 1);
    }
    text_ += is_file() && depth == 0 ? "\n}\n" : "}";
  }

  /// The field whose value goes under the key of `field`.
  [[nodiscard]] std::optional<Field> shown_for(DynamicStruct::Reader object, Field field) const {
    if (!is_file()) return object.has(field) ? std::optional(field) : std::nullopt;
    if (const auto sizes = sizes_beside(field); sizes && object.has(*sizes)) return sizes;
    if (object.has(field, capnp::HasMode::NON_DEFAULT) && has_own_key(field)) return field;
    return std::nullopt;
  }

  void write_list(DynamicList::Reader list, Field field, int depth) {
    text_ += '[';
    for (bool is_first = true; const auto element : list) {
      separate(std::exchange(is_first, false), depth == 1 ? 4 : 0);
      write(element, field, depth + 1);
    }
    text_ += is_file() && depth == 1 ? "\n  ]" : "]";
  }

  void write_float(double number) {
    if (std::isfinite(number)) return print("{}", nlohmann::json(number).dump());
    if (is_file()) refuse("it has a number that JSON lacks");
    print("\"{}\"", std::to_string(number));
  }

  void write_text(capnp::Text::Reader text, Field field) {
    using Handler = nlohmann::json::error_handler_t;
    const std::string plain(text.cStr(), text.size());
    if (is_file() && !has_own_key(field) && is_plain_integer(plain)) return print("{}", plain);
    try {
      text_ += nlohmann::json(plain).dump(-1, ' ', false,
                                          is_file() ? Handler::strict : Handler::replace);
    } catch (const nlohmann::json::type_error&) {
      refuse(fmt::format("the name {} is not UTF-8", in_quotes(plain)));
    }
  }

  template <class... Values>
  void print(fmt::format_string<Values...> form, Values&&... values) {
    fmt::format_to(std::back_inserter(text_), form, std::forward<Values>(values)...);
  }

  const ShowUnsigned* show_;
  std::string text_;
  std::size_t values_ = 1;
};

std::vector<kj::byte> bytes_of(const JsonValue& value) {
  const std::string digits = value.trimmed_text();
  std::vector<kj::byte> bytes(digits.size() / 2);
  bool is_hex = digits.size() % 2 == 0;
  for (std::size_t i = 0; is_hex && i < bytes.size(); ++i) {
    const char* const pair = &digits[2 * i];
    is_hex = std::from_chars(pair, pair + 2, bytes[i], 16).ptr == pair + 2;
  }
  if (!is_hex) value.refuse("expected two hexadecimal digits for each byte");
  return bytes;
}

DynamicValue::Reader scalar_of(const JsonValue& value, capnp::Type type) {
  if (type.isBool()) return value.boolean();
  if (type.isEnum()) return value.boolean() ? file::Choice::YES : file::Choice::NO;
  if (type.isFloat64()) return value.number();
  if (type.isUInt8()) return value.integer(0, UINT8_MAX);
  if (type.isUInt32()) return value.integer(0, UINT32_MAX);
  if (type.isInt32()) return value.integer(-1, INT32_MAX);
  return value.integer(INT64_MIN, INT64_MAX);
}

bool has_string(const JsonValue& list) {
  for (std::size_t i = 0; i < list.size(); ++i) {
    if (list[i].is_string()) return true;
  }
  return false;
}

void read_sizes(const JsonValue& value, Field field, DynamicStruct::Builder into) {
  auto list = into.init(field, value.size()).as<DynamicList>();
  for (unsigned i = 0; i < list.size(); ++i) {
    const JsonValue size = value[i];
    const std::string text =
        size.is_string() ? size.text() : std::to_string(size.integer(INT64_MIN, INT64_MAX));
    list.set(i, capnp::Text::Reader(text.c_str(), text.size()));
  }
}

void read_field(const JsonValue& value, Field field, DynamicStruct::Builder into) {
  if (const auto sizes = sizes_beside(field); sizes && has_string(value))
    return read_sizes(value, *sizes, into);
  const capnp::Type type = field.getType();
  if (type.isStruct()) return message_from_json(value, into.init(field).as<DynamicStruct>());
  if (type.isText()) {
    const std::string text = value.text();
    return into.set(field, capnp::Text::Reader(text.c_str(), text.size()));
  }
  if (type.isData()) {
    const std::vector<kj::byte> bytes = bytes_of(value);
    return into.set(field, capnp::Data::Reader(bytes.data(), bytes.size()));
  }
  if (!type.isList()) return into.set(field, scalar_of(value, type));
  const capnp::Type element = type.asList().getElementType();
  auto list = into.init(field, value.size()).as<DynamicList>();
  for (unsigned i = 0; i < list.size(); ++i) {
    if (element.isStruct()) {
      message_from_json(value[i], list[i].as<DynamicStruct>());
    } else if (element.isText()) {
      const std::string text = value[i].text();
      list.set(i, capnp::Text::Reader(text.c_str(), text.size()));
    } else {
      list.set(i, scalar_of(value[i], element));
    }
  }
}

}  // namespace

std::string message_to_json(DynamicStruct::Reader root) { return JsonWriter().finish(root); }

std::string message_to_json_line(DynamicStruct::Reader root, const ShowUnsigned& show) {
  return JsonWriter(&show).finish(root);
}

void message_from_json(const JsonValue& object, DynamicStruct::Builder into) {
  const auto fields = into.getSchema().getFields();
  for (const std::string& key : object.keys()) {
    unsigned index = 0;
    while (index < fields.size() && !is_word(key, key_of(fields[index]))) ++index;
    if (index == fields.size() || !has_own_key(fields[index])) {
      std::vector<std::string> known;
      for (const Field field : fields) {
        if (has_own_key(field)) known.push_back(key_of(field));
      }
      object.refuse(
          fmt::format("unknown key {}; choose from {}", in_quotes(key), fmt::join(known, ", ")));
    }
    if (const auto value = object.find(key_of(fields[index])))
      read_field(*value, fields[index], into);
  }
}

}  // namespace plait
