#include "platform/cpu_device.hpp"

#include "platform/kernels/cpu_tile_kernels.hpp"
#include "platform/kernels/move.hpp"
#include "platform/memory.hpp"

namespace plait {

MoveKernel CpuDevice::move_kernel(DataType type, Op op) const {
  return plait::move_kernel(type, op);
}

const TileKernels& CpuDevice::tile_kernels() const { return cpu_tile_kernels(); }

std::shared_ptr<void> CpuDevice::allocate(std::size_t bytes) { return map_private(bytes); }

}  // namespace plait
