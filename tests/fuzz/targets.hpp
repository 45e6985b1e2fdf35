#pragma once

// Each target feeds bytes that may be anything to code that reads what a peer or a user gave it.
// It has found a fault if it throws, crashes or trips a sanitizer.

#include <stdexcept>
#include <string_view>

namespace plait::fuzz {

void handshake(std::string_view bytes);
void frames(std::string_view bytes);
void graphs(std::string_view bytes);
void arrays(std::string_view bytes);
void layouts(std::string_view bytes);
void settings(std::string_view bytes);

inline void require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(promise);
}

}  // namespace plait::fuzz
