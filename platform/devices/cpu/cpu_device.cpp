#include "platform/devices/cpu/cpu_device.hpp"

#include <algorithm>

#include "platform/devices/cpu/cpu_program.hpp"
#include "platform/devices/cpu/cpu_queue.hpp"
#include "platform/devices/cpu/kernels/move.hpp"
#include "platform/os/memory.hpp"

namespace plait {

CpuDevice::CpuDevice(const DeviceProfile& profile, Scheduler& scheduler)
    : profile_(profile),
      resources_(std::make_shared<CpuResources>(scheduler)),
      codes_(std::make_shared<CodeTable>()) {}

std::shared_ptr<void> CpuDevice::allocate(std::size_t bytes) {
  return map_private(std::max<std::size_t>(bytes, 1));
}

std::unique_ptr<Queue> CpuDevice::make_queue() { return make_cpu_queue(resources_); }

std::shared_ptr<const KernelProgram> CpuDevice::compile(const ir::Kernel& kernel) {
  return std::make_shared<CpuProgram>(kernel, *codes_);
}

MoveKernel CpuDevice::inline_move(DataType type, Op op) const { return move_kernel(type, op); }

}  // namespace plait
