#pragma once

#include <vector>

#include "apps/hccl/handle_table.hpp"
#include "apps/hccl/process_runtime.hpp"
#include "plait/communicator.hpp"

namespace plait::hccl {

/// What an `HcclComm` stands for.
struct Rank {
  static constexpr const char* handle_name = "comm";
  static constexpr std::uint8_t handle_mark = 0xc0;

  Rank(SharedRuntime its_runtime, Communicator joined)
      : runtime(std::move(its_runtime)), group(std::move(joined)) {}

  SharedRuntime runtime;
  Communicator group;
  std::uint32_t id = group.rank();
  std::uint32_t size = group.size();
  /// Room for a batch, so that a repeat call allocates nothing.
  std::vector<Send> sends;
  std::vector<Receive> receives;
};

extern constinit HandleTable<Rank> communicators;

}  // namespace plait::hccl
