// An event's state changes in the order of the program's calls, not when a stream comes to them. So
// a loop may record, wait and reset far ahead of its streams, and each wait still has its own
// record.

#include <chrono>
#include <deque>
#include <optional>
#include <vector>

#include "apps/hccl/streams.hpp"
#include "plait/error.hpp"

namespace plait::hccl {
namespace {

using Moment = std::chrono::steady_clock::time_point;

struct Record {
  Event done;
  /// When the stream reached it. Read it only once `done` has completed.
  std::shared_ptr<const Moment> moment;
};

/// A record that streams wait for, and that the program has yet to make.
struct AwaitedRecord {
  /// Each lets go of one stream.
  std::vector<std::function<void(std::exception_ptr)>> releases;
  bool is_reset = false;
};

/// What an `aclrtEvent` stands for.
struct Marker {
  static constexpr const char* handle_name = "event";
  static constexpr std::uint8_t handle_mark = 0xe7;

  SharedRuntime runtime = process_runtime();
  bool waits_for_next_record = false;
  std::optional<Record> latest;
  bool is_reset = false;
  /// The next one first. All but the last have been reset.
  std::deque<AwaitedRecord> awaited;
};

constinit HandleTable<Marker> events;

aclError create_event(const char* function, aclrtEvent* event, std::uint32_t flags) {
  return as_acl_call(function, [&] {
    *non_null(event, "event") = nullptr;
    require(
        (flags & ~(ACL_EVENT_SYNC | ACL_EVENT_CAPTURE_STREAM_PROGRESS | ACL_EVENT_TIME_LINE)) == 0,
        "the flags are {:#x}; combine ACL_EVENT_SYNC, _CAPTURE_STREAM_PROGRESS and _TIME_LINE",
        flags);
    auto marker = std::make_unique<Marker>();
    marker->waits_for_next_record = (flags & ACL_EVENT_SYNC) != 0;
    *event = events.add(std::move(marker));
  });
}

Moment moment_of(aclrtEvent event, const char* role) {
  const std::optional<Record> record = events.get(event)->latest;
  require(record.has_value(), "the {} event has not been recorded", role);
  try {
    require(record->done.poll(), "the {} event has not completed; synchronize it first", role);
  } catch (const Error& error) {
    throw Refusal(HCCL_E_RUNTIME, error.what());
  }
  return *record->moment;
}

}  // namespace
}  // namespace plait::hccl

using namespace plait::hccl;

aclError aclrtCreateEvent(aclrtEvent* event) { return create_event(__func__, event, 0); }

aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t flags) {
  return create_event(__func__, event, flags);
}

aclError aclrtDestroyEvent(aclrtEvent event) {
  return as_acl_call(__func__, [&] { events.remove(event); });
}

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream) {
  return as_acl_call(__func__, [&] {
    const auto marker = events.get(event);
    const auto queue = queue_of(stream);
    const auto moment = std::make_shared<Moment>();
    queue->last = queue->stream.run([moment] {
      *moment = std::chrono::steady_clock::now();
      return true;
    });
    marker->latest = {queue->last, moment};
    marker->is_reset = false;
    if (marker->awaited.empty()) return;
    AwaitedRecord record = std::move(marker->awaited.front());
    marker->awaited.pop_front();
    marker->is_reset = record.is_reset;
    for (auto& release : record.releases) queue->last.on_completion(std::move(release));
  });
}

aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event) {
  return as_acl_call(__func__, [&] {
    const auto marker = events.get(event);
    const auto queue = queue_of(stream);
    if (marker->latest && !marker->is_reset) {
      queue->stream.wait_for(marker->latest->done);
    } else if (marker->waits_for_next_record) {
      auto release = queue->stream.hold();
      std::deque<AwaitedRecord>& awaited = marker->awaited;
      if (awaited.empty() || awaited.back().is_reset) awaited.emplace_back();
      awaited.back().releases.push_back(std::move(release));
    }
    queue->last = queue->stream.record();
  });
}

aclError aclrtResetEvent(aclrtEvent event, aclrtStream stream) {
  return as_acl_call(__func__, [&] {
    const auto marker = events.get(event);
    queue_of(stream);
    marker->is_reset = true;
    if (!marker->awaited.empty()) marker->awaited.back().is_reset = true;
  });
}

aclError aclrtSynchronizeEvent(aclrtEvent event) {
  return as_acl_call(__func__, [&] {
    const std::optional<Record> record = events.get(event)->latest;
    if (record) wait_for(record->done);
  });
}

aclError aclrtEventElapsedTime(float* milliseconds, aclrtEvent start, aclrtEvent end) {
  return as_acl_call(__func__, [&] {
    non_null(milliseconds, "milliseconds");
    const Moment first = moment_of(start, "start");
    *milliseconds = std::chrono::duration<float, std::milli>(moment_of(end, "end") - first).count();
  });
}
