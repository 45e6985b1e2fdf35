#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <string>

#include "bus/handles.hpp"
#include "bus/payload.hpp"

namespace plait {

using Json = nlohmann::ordered_json;

/// The fields that are set, by the schema's names. Bytes are hexadecimal, NaN and infinity are
/// texts, and each handle but 0 is what `show` says.
Json payload_json(const Payload& payload, const std::function<Json(Handle)>& show);

/// On one line. What is not UTF-8 becomes U+FFFD.
inline std::string dump(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace plait
