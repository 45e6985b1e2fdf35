#pragma once

#include <memory>

#include "interfaces/device/device.hpp"
#include "platform/devices/cpu/add_locks.hpp"
#include "platform/devices/memory_pool.hpp"
#include "platform/os/memory.hpp"

namespace plait {

/// What a CPU device's queues share.
struct CpuResources {
  explicit CpuResources(Scheduler& threads) : scheduler(threads) {}

  Scheduler& scheduler;
  MemoryPool scratch{map_private};
  AddLocks locks;
};

/// Does its work on the thread that submits it, until it is shared with other threads.
std::unique_ptr<Queue> make_cpu_queue(std::shared_ptr<CpuResources> resources);

}  // namespace plait
