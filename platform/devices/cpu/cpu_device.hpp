#pragma once

#include <memory>

#include "interfaces/device/device.hpp"

namespace plait {

class CodeTable;
struct CpuResources;

/// This machine's CPUs and memory.
class CpuDevice final : public Device {
 public:
  CpuDevice(const DeviceProfile& profile, Scheduler& scheduler);

  [[nodiscard]] const DeviceProfile& profile() const override { return profile_; }
  [[nodiscard]] bool is_host() const override { return true; }
  [[nodiscard]] bool supports(DataType type) const override { return is_valid(type); }

  /// Zeroed pages.
  std::shared_ptr<void> allocate(std::size_t bytes) override;
  std::unique_ptr<Queue> make_queue() override;
  std::shared_ptr<const KernelProgram> compile(const ir::Kernel& kernel) override;
  std::shared_ptr<const void> pack(std::shared_ptr<const ir::ConstantBytes> constant) override {
    return {constant, constant->data()};
  }
  [[nodiscard]] MoveKernel inline_move(DataType type, Op op) const override;

 private:
  DeviceProfile profile_;
  std::shared_ptr<CpuResources> resources_;
  std::shared_ptr<CodeTable> codes_;
};

}  // namespace plait
