#pragma once

#include <memory>
#include <string>
#include <vector>

#include "apps/hccl/handle_table.hpp"
#include "apps/hccl/process_runtime.hpp"
#include "apps/hccl/ranges.hpp"
#include "plait/communicator.hpp"

namespace plait::hccl {

/// What an `HcclComm` stands for.
struct Rank {
  static constexpr const char* handle_name = "comm";
  static constexpr std::uint8_t handle_mark = 0xc0;

  Rank(SharedRuntime its_runtime, std::string its_name, Communicator joined)
      : runtime(std::move(its_runtime)),
        name(std::move(its_name)),
        shared_group(std::make_shared<Communicator>(std::move(joined))) {}

  SharedRuntime runtime;
  std::string name;
  /// A thread that makes a sub-communicator waits for other ranks with this, and so holds no lock.
  std::shared_ptr<Communicator> shared_group;
  Communicator& group = *shared_group;
  std::uint32_t id = group.rank();
  std::uint32_t size = group.size();
  /// Room for a batch, so that a repeat call allocates nothing.
  std::vector<Send> sends;
  std::vector<Receive> receives;
  Ranges set_memory;
  Ranges active_memory;
};

extern constinit HandleTable<Rank> communicators;

}  // namespace plait::hccl
