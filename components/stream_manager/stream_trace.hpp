#pragma once

// What the stream manager reports to a tracer.

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "components/stream_manager/queue_entry.hpp"
#include "interfaces/collective/group.hpp"
#include "interfaces/host/tracer.hpp"

namespace plait::streams {

/// One stream's track.
class StreamTrace {
 public:
  explicit StreamTrace(Tracer& tracer) : tracer_(tracer), track_(tracer.next_name("stream")) {}

  /// What to queue in the entry's place.
  QueueEntry& wrap(QueueEntry& entry, std::string_view name) noexcept;

 private:
  Tracer& tracer_;
  std::string track_;
};

/// For `GroupState::on_failure`. The first call records why the group has failed, and has the trace
/// written, since the error may well end the process.
std::function<void()> trace_failure(Tracer& tracer, std::shared_ptr<const Group> group);

}  // namespace plait::streams
