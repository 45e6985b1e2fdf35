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

extern constinit HandleTable<Queue> streams;

}  // namespace plait::hccl
