#include "platform/devices/cpu/cpu_device.hpp"

#include "platform/devices/cpu/kernels/cpu_tile_kernels.hpp"
#include "platform/devices/cpu/kernels/move.hpp"
#include "platform/os/memory.hpp"

namespace plait {

MoveKernel CpuDevice::move_kernel(DataType type, Op op) const {
  return plait::move_kernel(type, op);
}

const TileKernels& CpuDevice::tile_kernels() const { return cpu_tile_kernels(); }

std::shared_ptr<void> CpuDevice::allocate(std::size_t bytes) { return map_private(bytes); }

}  // namespace plait
