#pragma once

#include <memory>

#include "interfaces/device/device.hpp"
#include "platform/os/shared_heap.hpp"

namespace plait {

/// This machine's CPUs and memory.
class CpuDevice final : public Device {
 public:
  CpuDevice(const DeviceProfile& profile, Scheduler& scheduler, Tracer* tracer = nullptr)
      : profile_(profile), scheduler_(scheduler), tracer_(tracer) {}

  [[nodiscard]] const DeviceProfile& profile() const override { return profile_; }
  Scheduler& scheduler() override { return scheduler_; }
  Tracer* tracer() override { return tracer_; }
  [[nodiscard]] MoveKernel move_kernel(DataType type, Op op) const override;
  [[nodiscard]] const TileKernels& tile_kernels() const override;

  std::shared_ptr<void> allocate(std::size_t bytes) override;
  std::shared_ptr<void> allocate_shared(std::size_t bytes) override {
    return heap_->allocate(bytes);
  }
  [[nodiscard]] int shared_file() const override { return heap_->file(); }
  [[nodiscard]] std::ptrdiff_t shared_offset(const void* data, std::size_t bytes) const override {
    return heap_->offset_of(data, bytes);
  }

 private:
  DeviceProfile profile_;
  Scheduler& scheduler_;
  Tracer* tracer_;
  std::shared_ptr<SharedHeap> heap_ = std::make_shared<SharedHeap>();
};

}  // namespace plait
