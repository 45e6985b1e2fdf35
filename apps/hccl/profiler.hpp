#pragma once

#include <atomic>
#include <functional>

#include "apps/hccl/communicators.hpp"
#include "plait/stream.hpp"

namespace plait::hccl {

/// The calls of `aclprofStart` that no `aclprofStop` has ended.
extern constinit std::atomic<int> profiler_starts;

/// Runs `call`, which queues something on the stream, and has the profiler time that.
Event profiled(const char* function, const Rank& rank, Stream& stream,
               const std::function<Event()>& call);

}  // namespace plait::hccl
