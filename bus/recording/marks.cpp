#include "bus/recording/marks.hpp"

#include <algorithm>

#include "platform/formats/message_json.hpp"

namespace plait {
namespace {

using capnp::DynamicList;
using capnp::DynamicStruct;
using capnp::DynamicValue;
using Change = std::function<Handle(Handle)>;

// As in bus.capnp. The compiler generates no names for annotations.
constexpr std::uint64_t handle_mark = 0xe1b7a4c95d3f2086;
constexpr std::uint64_t secret_mark = 0xf4d28c1a7b6e9053;

bool has_mark(capnp::StructSchema::Field field, std::uint64_t mark) {
  bool found = false;
  for (const auto one : field.getProto().getAnnotations()) found = found || one.getId() == mark;
  return found;
}

bool is_handle(capnp::StructSchema::Field field) { return has_mark(field, handle_mark); }

bool holds_structs(capnp::Type type) {
  return type.isStruct() || (type.isList() && holds_structs(type.asList().getElementType()));
}

void rewrite(DynamicValue::Builder value, const Change& change) {
  if (value.getType() == DynamicValue::LIST) {
    // Cap'n Proto 0.9 cannot iterate over this.
    auto list = value.as<DynamicList>();
    for (unsigned left = list.size(); left > 0; --left) rewrite(list[list.size() - left], change);
    return;
  }
  const auto changed = [&](Handle handle) { return handle == 0 ? 0 : change(handle); };
  auto object = value.as<DynamicStruct>();
  for (const auto field : object.getSchema().getFields()) {
    const capnp::Type type = field.getType();
    if (!object.has(field)) continue;
    if (holds_structs(type)) {
      rewrite(object.get(field), change);
    } else if (type.isText() && has_mark(field, secret_mark)) {
      auto text = object.get(field).as<capnp::Text>();
      std::fill_n(text.begin(), text.size(), '0');
    } else if (type.isList() && is_handle(field)) {
      auto list = object.get(field).as<DynamicList>();
      for (unsigned i = 0; i < list.size(); ++i) list.set(i, changed(list[i].as<Handle>()));
    } else if (is_handle(field)) {
      object.set(field, changed(object.get(field).as<Handle>()));
    }
  }
}

}  // namespace

Payload rewritten(const Payload& payload, const Change& change) {
  struct Copy {
    Payload original;  // It keeps the type alive.
    capnp::MallocMessageBuilder message{32};
  };
  const auto copy = std::make_shared<Copy>();
  copy->original = payload;
  copy->message.setRoot(payload.root());
  rewrite(copy->message.getRoot<DynamicStruct>(payload.type().asStruct()), change);
  return {copy, copy->message.getRoot<capnp::AnyStruct>().asReader(), payload.type()};
}

std::string payload_json(const Payload& payload, const std::function<std::string(Handle)>& show) {
  return message_to_json_line(content_of(payload), [&](auto field, std::uint64_t number) {
    return number != 0 && is_handle(field) ? show(number) : std::to_string(number);
  });
}

}  // namespace plait
