#include "interfaces/host/scheduler.hpp"

namespace plait {

void Job::wake() {
  if (wakes_.fetch_add(1, std::memory_order_acq_rel) == 0) scheduler_.enqueue(shared_from_this());
}

bool Job::run(Progress& progress) {
  const std::uint32_t served = wakes_.load(std::memory_order_acquire);
  progress = step();
  return progress != Progress::done ||
         wakes_.fetch_sub(served, std::memory_order_acq_rel) != served;
}

}  // namespace plait
