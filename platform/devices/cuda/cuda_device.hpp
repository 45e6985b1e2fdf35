#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "interfaces/device/device.hpp"

namespace plait::cuda {

class Queues;
struct Workshop;

/// One card, which is chosen at the first use: that of a buffer, or else the thread's current one.
class CudaDevice final : public Device {
 public:
  /// Throws if there is no usable driver.
  CudaDevice(const DeviceProfile& host, Scheduler& scheduler);

  [[nodiscard]] const DeviceProfile& profile() const override { return host_; }
  [[nodiscard]] std::string_view tile_profile() const override { return "cuda"; }
  [[nodiscard]] bool is_host() const override { return false; }
  [[nodiscard]] bool supports(DataType type) const override { return is_valid(type); }

  void check(ConstBuffer buffer) override;
  void wake_up() override { workshop(); }
  void synchronize(CudaStream stream) override;
  void prepare_moves(DataType type) override;

  Mark mark(CudaStream stream) override;
  bool has_reached(Mark mark) override;
  void request_wake(Mark mark) override;

  std::shared_ptr<void> allocate(std::size_t bytes) override;
  std::shared_ptr<void> allocate_pinned(std::size_t bytes) override;
  [[nodiscard]] Sharing sharing() const override { return sharing_; }
  std::shared_ptr<void> allocate_shared(std::size_t bytes, MemoryKey& key) override;
  std::shared_ptr<const void> map_shared(const MemoryKey& key, std::size_t bytes) override;

  std::unique_ptr<Queue> make_queue() override;
  std::shared_ptr<const KernelProgram> compile(const ir::Kernel& kernel) override;
  std::shared_ptr<const void> pack(std::shared_ptr<const ir::ConstantBytes> constant) override;

 private:
  Queues& queues(std::optional<int> card = {});
  const std::shared_ptr<Workshop>& workshop(std::optional<int> card = {});

  DeviceProfile host_;
  Scheduler& scheduler_;
  std::mutex mutex_;
  Sharing sharing_;
  std::atomic<bool> is_awake_ = false;
  std::shared_ptr<Queues> queues_;
};

}  // namespace plait::cuda
