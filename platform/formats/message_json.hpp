#pragma once

// A Cap'n Proto message as JSON for people, led by its schema. Keys are in snake_case, defaults are
// left out, bytes are hexadecimal, and an enum is a `file::Choice`. Cap'n Proto's own codec writes
// 64-bit integers as strings, and does not say where a fault is.

#include <capnp/dynamic.h>

#include <string>

#include "platform/formats/json_document.hpp"

namespace plait {

/// Each element of the root's lists gets a line. Refuses what `JsonDocument` could not read back.
std::string message_to_json(capnp::DynamicStruct::Reader root);

/// Refuses unknown keys and values of the wrong kind, with their place.
void message_from_json(const JsonValue& object, capnp::DynamicStruct::Builder into);

}  // namespace plait
