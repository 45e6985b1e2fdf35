#include "platform/devices/cpu/cpu_device.hpp"

#include <algorithm>

#include "platform/devices/cpu/cpu_queue.hpp"
#include "platform/devices/cpu/kernels/move.hpp"
#include "platform/os/memory.hpp"

namespace plait {

std::shared_ptr<void> CpuDevice::allocate(std::size_t bytes) {
  return map_private(std::max<std::size_t>(bytes, 1));
}

std::unique_ptr<Queue> CpuDevice::make_queue() { return std::make_unique<CpuQueue>(scheduler_); }

MoveKernel CpuDevice::inline_move(DataType type, Op op) const { return move_kernel(type, op); }

}  // namespace plait
