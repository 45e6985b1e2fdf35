#include "apps/hccl/streams.hpp"

#include <unistd.h>

#include <map>
#include <vector>

#include "apps/hccl/devices.hpp"
#include "plait/error.hpp"

namespace plait::hccl {
namespace {

constinit HandleTable<Queue> streams;

/// The sole use of the devices' default streams, for as long as this lives.
struct DefaultStreams {
  std::unique_lock<std::mutex> lock;
  std::map<std::int32_t, aclrtStream>& of_device;
};

DefaultStreams default_streams() {
  struct Shared {
    std::mutex mutex;
    pid_t owner = 0;
    std::map<std::int32_t, aclrtStream> of_device;
  };
  // Never destroyed, since other threads may go on during `exit`.
  static auto* const shared = new Shared;
  std::unique_lock lock(shared->mutex);
  // A forked child needs its own.
  if (const pid_t self = ::getpid(); std::exchange(shared->owner, self) != self)
    shared->of_device.clear();
  return {std::move(lock), shared->of_device};
}

aclrtStream own_default_stream() {
  const DefaultStreams defaults = default_streams();
  aclrtStream& stream = defaults.of_device[current_device()];
  if (stream == nullptr) stream = streams.add(std::make_unique<Queue>());
  return stream;
}

/// Lets a stream whose error is being reported take calls again.
void clear_error(aclrtStream handle) {
  const auto queue = streams.find(handle);
  if (queue.object == nullptr) return;
  queue->last = {};
  try {
    queue->stream.synchronize();
  } catch (const Error&) {
    // The same error as that of the stream's last call.
  }
}

void synchronize(aclrtStream stream) {
  const Event last = streams.get(stream)->last;
  try {
    wait_for(last);
  } catch (const Refusal&) {
    clear_error(stream);
    throw;
  }
}

}  // namespace

HandleTable<Queue>::Locked queue_of(aclrtStream stream) {
  return streams.get(stream != nullptr ? stream : own_default_stream());
}

void wait_for(const Event& queued) {
  try {
    queued.wait();
  } catch (const Error& error) {
    throw Refusal(HCCL_E_RUNTIME, error.what());
  }
}

void synchronize_default_stream(std::int32_t device) {
  aclrtStream stream = default_streams().of_device[device];
  if (stream != nullptr) synchronize(stream);
}

void destroy_default_streams() {
  const std::map taken = std::exchange(default_streams().of_device, {});
  std::vector<std::unique_ptr<Queue>> queues;
  for (const auto& [device, stream] : taken) {
    if (stream != nullptr) queues.push_back(streams.remove(stream));
  }
  for (const std::unique_ptr<Queue>& queue : queues) wait_for(queue->last);
}

}  // namespace plait::hccl

using namespace plait::hccl;

aclError aclrtCreateStream(aclrtStream* stream) {
  return as_acl_call(__func__, [&] {
    *non_null(stream, "stream") = nullptr;
    *stream = streams.add(std::make_unique<Queue>());
  });
}

aclError aclrtSynchronizeStream(aclrtStream stream) {
  return as_acl_call(__func__, [&] {
    stream != nullptr ? synchronize(stream) : synchronize_default_stream(current_device());
  });
}

aclError aclrtDestroyStream(aclrtStream stream) {
  return as_acl_call(__func__, [&] { wait_for(streams.remove(stream)->last); });
}

aclError aclrtSetStreamFailureMode(aclrtStream stream, uint64_t mode) {
  return as_acl_call(__func__, [&] {
    queue_of(stream);
    require(mode <= ACL_STOP_ON_FAILURE,
            "the mode is {}; give ACL_CONTINUE_ON_FAILURE or ACL_STOP_ON_FAILURE", mode);
  });
}
