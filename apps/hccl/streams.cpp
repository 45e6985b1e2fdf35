#include "apps/hccl/streams.hpp"

#include "plait/error.hpp"

namespace plait::hccl {

constinit HandleTable<Queue> streams;

namespace {

/// Whatever its cause, the failure of a queued call is no fault in the waiter's arguments.
void wait_for(const Event& last) {
  try {
    last.wait();
  } catch (const Error& error) {
    throw Refusal(HCCL_E_RUNTIME, error.what());
  }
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

}  // namespace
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
    if (stream == nullptr) return;
    const plait::Event last = streams.get(stream)->last;
    try {
      wait_for(last);
    } catch (const Refusal&) {
      clear_error(stream);
      throw;
    }
  });
}

aclError aclrtDestroyStream(aclrtStream stream) {
  return as_acl_call(__func__, [&] { wait_for(streams.remove(stream)->last); });
}
