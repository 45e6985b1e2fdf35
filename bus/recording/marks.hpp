#pragma once

// The fields that the schemas mark as handles or as secrets.

#include <capnp/dynamic.h>

#include <functional>
#include <string>

#include "bus/handles.hpp"
#include "bus/payload.hpp"

namespace plait {

inline capnp::DynamicStruct::Reader content_of(const Payload& payload) {
  return payload.root().as<capnp::DynamicStruct>(payload.type().asStruct());
}

/// A copy in which each handle but 0 is `change(handle)`, and each secret is zeros.
Payload rewritten(const Payload& payload, const std::function<Handle(Handle)>& change);

/// As a line of JSON, in which each handle but 0 is the JSON text `show(handle)`.
std::string payload_json(const Payload& payload, const std::function<std::string(Handle)>& show);

}  // namespace plait
