#pragma once

// What the library reports to a tracer. The dispatcher reports calls, transfers and graphs, and the
// stream manager streams and failures.

#include <memory>

#include "bus/tap.hpp"
#include "interfaces/host/tracer.hpp"
#include "plait/runtime.hpp"

namespace plait {

/// Null unless the options or PLAIT_TRACE name a file. Throws if that cannot be written.
std::unique_ptr<Tracer> open_tracer(const RuntimeOptions& options);

Tap trace_bus(Tracer& tracer);

}  // namespace plait
