#pragma once

#include "apps/hccl/handle_table.hpp"
#include "apps/hccl/process_runtime.hpp"
#include "plait/stream.hpp"

namespace plait::hccl {

/// What an `aclrtStream` stands for.
struct Queue {
  static constexpr const char* handle_name = "stream";
  static constexpr std::uint8_t handle_mark = 0x57;

  SharedRuntime runtime = process_runtime();
  Stream stream{*runtime};
  /// Of the latest call. A thread waits for this, not for the stream, and so holds no lock.
  Event last;
};

/// Null stands for the default stream of this thread's device, which is made on first use.
HandleTable<Queue>::Locked queue_of(aclrtStream stream);

/// Whatever its cause, the failure of a queued call is no fault in the waiter's arguments. So this
/// throws it as `HCCL_E_RUNTIME`.
void wait_for(const Event& queued);

void synchronize_default_stream(std::int32_t device);
/// Waits for them first. They are gone even if that fails.
void destroy_default_streams();

}  // namespace plait::hccl
