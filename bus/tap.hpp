#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "bus/payload.hpp"

namespace plait {

/// A message as it is sent.
struct SentMessage {
  enum class Kind : std::uint8_t { request, reply, event };

  Kind kind;
  /// A reply has that of its request.
  std::uint64_t number;
  /// Empty for the host; and an event's `to`, for everybody.
  std::string_view from;
  std::string_view to;
  const Payload& payload;
};

/// Sees each message before its receiver does, on the sender's thread, and so on several at once.
/// It must not throw.
using Tap = std::function<void(const SentMessage&)>;

}  // namespace plait
