#include "apps/library/recording/payload_json.hpp"

#include <cmath>

#include "apps/library/recording/marks.hpp"
#include "interfaces/host/text.hpp"

namespace plait {
namespace {

using capnp::DynamicValue;
using Show = std::function<Json(Handle)>;

Json json_of(const DynamicValue::Reader& value, bool names_handles, const Show& show) {
  switch (value.getType()) {
    case DynamicValue::STRUCT: {
      const auto object = value.as<capnp::DynamicStruct>();
      Json fields = Json::object();
      for (const auto field : object.getSchema().getFields()) {
        if (!object.has(field)) continue;
        fields[field.getProto().getName().cStr()] =
            json_of(object.get(field), is_handle(field), show);
      }
      return fields;
    }
    case DynamicValue::LIST: {
      Json elements = Json::array();
      for (const auto element : value.as<capnp::DynamicList>())
        elements.push_back(json_of(element, names_handles, show));
      return elements;
    }
    case DynamicValue::TEXT:
      return value.as<capnp::Text>().cStr();
    case DynamicValue::DATA: {
      const auto bytes = value.as<capnp::Data>().asChars();
      return to_hex({bytes.begin(), bytes.size()});
    }
    case DynamicValue::BOOL:
      return value.as<bool>();
    case DynamicValue::INT:
      return value.as<std::int64_t>();
    case DynamicValue::UINT: {
      const auto number = value.as<std::uint64_t>();
      return names_handles && number != 0 ? show(number) : Json(number);
    }
    case DynamicValue::FLOAT: {
      const auto number = value.as<double>();
      return std::isfinite(number) ? Json(number) : Json(std::to_string(number));
    }
    case DynamicValue::ENUM:
      return value.as<capnp::DynamicEnum>().getRaw();
    default:
      return nullptr;
  }
}

}  // namespace

Json payload_json(const Payload& payload, const Show& show) {
  return json_of(content_of(payload), false, show);
}

}  // namespace plait
