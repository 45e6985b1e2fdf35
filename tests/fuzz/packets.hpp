#pragma once

#include <string>

#include "tests/fuzz/script.hpp"

namespace plait::fuzz {

/// A handshake packet, a notice or a store packet, after its length. It is well-formed but for the
/// bytes that the script then changes.
std::string draw_packet(Script& script);

}  // namespace plait::fuzz
