#pragma once

#include <cstddef>
#include <memory>

#include "interfaces/device/device_profile.hpp"
#include "interfaces/device/move_kernel.hpp"
#include "interfaces/host/scheduler.hpp"
#include "plait/buffer.hpp"

namespace plait {

class TileKernels;
class Tracer;

/// Where plans run: memory, threads, kernels and a profile. Thread-safe.
class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual const DeviceProfile& profile() const = 0;
  virtual Scheduler& scheduler() = 0;
  /// For Plait's own components. Null unless the job is traced.
  virtual Tracer* tracer() { return nullptr; }

  /// Null where the operation does not apply to the type.
  [[nodiscard]] virtual MoveKernel move_kernel(DataType type, Op op) const = 0;

  [[nodiscard]] virtual const TileKernels& tile_kernels() const = 0;

  /// Zeroed, page-aligned memory for this process alone.
  virtual std::shared_ptr<void> allocate(std::size_t bytes) = 0;

  /// The same, from the heap that local peers may read.
  virtual std::shared_ptr<void> allocate_shared(std::size_t bytes) = 0;

  /// The file behind that heap, and where in it `bytes` at `data` lie; -1 if they are not in it.
  [[nodiscard]] virtual int shared_file() const = 0;
  [[nodiscard]] virtual std::ptrdiff_t shared_offset(const void* data, std::size_t bytes) const = 0;
};

}  // namespace plait
