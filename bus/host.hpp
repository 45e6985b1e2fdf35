#pragma once

#include <string_view>

#include "bus/payload.hpp"
#include "interfaces/host/clock.hpp"
#include "plait/runtime.hpp"

namespace plait {

/// For a thread of the host: sends a request to an actor of the runtime, and waits for the answer.
/// Throws if that is a failure, or comes too late. An actor asks through its `Context` instead.
PLAIT_API Payload ask(const Runtime& runtime, std::string_view actor, const Payload& request,
                      Milliseconds timeout = std::chrono::minutes(2));

}  // namespace plait
