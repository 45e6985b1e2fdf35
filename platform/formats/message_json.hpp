#pragma once

// A Cap'n Proto message as JSON for people, led by its schema. Bytes are hexadecimal. Cap'n Proto's
// own codec writes 64-bit integers as strings, and does not say where a fault is.
//
// In a file, keys are in snake_case, defaults are left out, and an enum is a `file::Choice`. A
// `List(Int64)` field `x` shares its key with a `List(Text)` field `xSizes`, which is the one that
// holds a list with any string in it, such as `["rows", 64]`.

#include <capnp/dynamic.h>

#include <cstdint>
#include <functional>
#include <string>

#include "platform/formats/json_document.hpp"

namespace plait {

/// For a file. Each element of the root's lists gets a line. Refuses what `JsonDocument` could not
/// read back.
std::string message_to_json(capnp::DynamicStruct::Reader root);

/// The JSON text for an unsigned integer in that field.
using ShowUnsigned = std::function<std::string(capnp::StructSchema::Field, std::uint64_t)>;

/// For a log: on one line, by the schema's own names, and refusing nothing. NaN and infinity are
/// strings, an enum is its number, and what is not UTF-8 becomes U+FFFD.
std::string message_to_json_line(capnp::DynamicStruct::Reader root, const ShowUnsigned& show);

/// From a file. Refuses unknown keys and values of the wrong kind, with their place.
void message_from_json(const JsonValue& object, capnp::DynamicStruct::Builder into);

}  // namespace plait
