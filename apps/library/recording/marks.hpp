#pragma once

// The fields that the schemas mark as handles or as secrets.

#include <capnp/dynamic.h>

#include <functional>

#include "bus/handles.hpp"
#include "bus/payload.hpp"

namespace plait {

bool is_handle(capnp::StructSchema::Field field);

inline capnp::DynamicStruct::Reader content_of(const Payload& payload) {
  return payload.root().as<capnp::DynamicStruct>(payload.type().asStruct());
}

/// A copy in which each handle but 0 is `change(handle)`, and each secret is zeros.
Payload rewritten(const Payload& payload, const std::function<Handle(Handle)>& change);

}  // namespace plait
