#include "platform/formats/message_json.hpp"

#include <fmt/format.h>

#include <cctype>
#include <charconv>
#include <cmath>
#include <iterator>
#include <nlohmann/json.hpp>

#include "interfaces/graph/shape.hpp"
#include "interfaces/host/text.hpp"
#include "interfaces/schemas/graph_file.capnp.h"

namespace plait {
namespace {

using capnp::DynamicList;
using capnp::DynamicStruct;
using capnp::DynamicValue;

std::string key_of(capnp::StructSchema::Field field) {
  std::string key;
  for (const char letter : field.getProto().getName()) {
    if (std::isupper(letter) != 0) key += '_';
    key += letter;
  }
  return lower_case(key);
}

class Writer {
 public:
  std::string finish(DynamicStruct::Reader root) {
    write(root, 0);
    return std::move(text_ += '\n');
  }

 private:
  [[noreturn]] static void refuse(std::string_view cause) {
    ir::refuse(fmt::format("{}; save it in the binary form", cause));
  }

  void write(const DynamicValue::Reader& value, int depth) {
    if (++values_ > JsonDocument::most_values)
      refuse(fmt::format("as JSON it has more than {} values", JsonDocument::most_values));
    switch (value.getType()) {
      case DynamicValue::STRUCT:
        return write_object(value.as<DynamicStruct>(), depth);
      case DynamicValue::LIST:
        return write_list(value.as<DynamicList>(), depth);
      case DynamicValue::TEXT:
        return write_text(value.as<capnp::Text>());
      case DynamicValue::DATA: {
        const auto bytes = value.as<capnp::Data>().asChars();
        return print("\"{}\"", to_hex({bytes.begin(), bytes.size()}));
      }
      case DynamicValue::BOOL:
        return print("{}", value.as<bool>());
      case DynamicValue::ENUM:
        return print("{}", value.as<file::Choice>() == file::Choice::YES);
      case DynamicValue::FLOAT:
        if (!std::isfinite(value.as<double>())) refuse("it has a number that JSON lacks");
        return print("{}", nlohmann::json(value.as<double>()).dump());
      default:
        return print("{}", value.as<std::int64_t>());
    }
  }

  void write_object(DynamicStruct::Reader object, int depth) {
    text_ += '{';
    const char* separator = depth == 0 ? "\n  " : "";
    for (const auto field : object.getSchema().getFields()) {
      if (!object.has(field, capnp::HasMode::NON_DEFAULT)) continue;
      print("{}\"{}\": ", std::exchange(separator, depth == 0 ? ",\n  " : ", "), key_of(field));
      write(object.get(field), depth + 1);
    }
    text_ += depth == 0 ? "\n}" : "}";
  }

  void write_list(DynamicList::Reader list, int depth) {
    text_ += '[';
    const char* separator = depth == 1 ? "\n    " : "";
    for (const auto element : list) {
      text_ += std::exchange(separator, depth == 1 ? ",\n    " : ", ");
      write(element, depth + 1);
    }
    text_ += depth == 1 ? "\n  ]" : "]";
  }

  void write_text(capnp::Text::Reader text) {
    const std::string plain(text.cStr(), text.size());
    try {
      text_ += nlohmann::json(plain).dump();
    } catch (const nlohmann::json::type_error&) {
      refuse(fmt::format("the name {} is not UTF-8", in_quotes(plain)));
    }
  }

  template <class... Values>
  void print(fmt::format_string<Values...> form, Values&&... values) {
    fmt::format_to(std::back_inserter(text_), form, std::forward<Values>(values)...);
  }

  std::string text_;
  std::size_t values_ = 0;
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

void read_field(const JsonValue& value, capnp::StructSchema::Field field,
                DynamicStruct::Builder into) {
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
    } else {
      list.set(i, scalar_of(value[i], element));
    }
  }
}

}  // namespace

std::string message_to_json(DynamicStruct::Reader root) { return Writer().finish(root); }

void message_from_json(const JsonValue& object, DynamicStruct::Builder into) {
  const auto fields = into.getSchema().getFields();
  for (const std::string& key : object.keys()) {
    unsigned index = 0;
    while (index < fields.size() && !is_word(key, key_of(fields[index]))) ++index;
    if (index == fields.size()) {
      std::vector<std::string> known;
      for (const auto field : fields) known.push_back(key_of(field));
      object.refuse(
          fmt::format("unknown key {}; choose from {}", in_quotes(key), fmt::join(known, ", ")));
    }
    if (const auto value = object.find(key_of(fields[index])))
      read_field(*value, fields[index], into);
  }
}

}  // namespace plait
