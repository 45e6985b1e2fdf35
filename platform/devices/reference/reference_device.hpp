#pragma once

#include <memory>

#include "interfaces/device/device.hpp"
#include "platform/devices/reference/reference_memory.hpp"
#include "platform/devices/reference/reference_queue.hpp"

namespace plait {

/// A device for truth, not speed. Like a GPU, it has memory that the host cannot address and queues
/// that finish late. Unlike one, it reports the misuse of that memory.
class ReferenceDevice final : public Device {
 public:
  ReferenceDevice(const DeviceProfile& profile, Scheduler& scheduler)
      : profile_(profile), scheduler_(scheduler) {}

  [[nodiscard]] const DeviceProfile& profile() const override { return profile_; }
  [[nodiscard]] bool is_host() const override { return false; }
  [[nodiscard]] bool supports(DataType type) const override { return is_valid(type); }

  std::shared_ptr<void> allocate(std::size_t bytes) override { return memory_->allocate(bytes); }
  void discard(void* data, std::size_t bytes) override;
  std::shared_ptr<const KernelProgram> compile(const ir::Kernel& kernel) override;
  std::shared_ptr<const void> pack(std::shared_ptr<const ir::ConstantBytes> constant) override;
  std::unique_ptr<Queue> make_queue() override {
    return std::make_unique<ReferenceQueue>(memory_, scheduler_);
  }

 private:
  DeviceProfile profile_;
  Scheduler& scheduler_;
  std::shared_ptr<ReferenceMemory> memory_ = std::make_shared<ReferenceMemory>();
};

}  // namespace plait
