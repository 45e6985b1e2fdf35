#pragma once

// What the library reports to a tracer. The dispatcher reports calls, transfers and graphs.

#include <functional>
#include <memory>

#include "bus/tap.hpp"
#include "interfaces/collective/group.hpp"
#include "interfaces/host/tracer.hpp"
#include "interfaces/host/work_queue.hpp"
#include "plait/runtime.hpp"

namespace plait {

/// Null unless the options or PLAIT_TRACE name a file. Throws if that cannot be written.
std::unique_ptr<Tracer> open_tracer(const RuntimeOptions& options);

Tap trace_bus(Tracer& tracer);

/// All its work must be `Operation`s.
std::shared_ptr<WorkQueue> trace_stream(Tracer& tracer, std::shared_ptr<WorkQueue> queue);

/// For `Member::on_failure`. The first call records why the group has failed, and has the trace
/// written, since the error may well end the process.
std::function<void()> trace_failure(Tracer& tracer, std::shared_ptr<const Group> group);

}  // namespace plait
