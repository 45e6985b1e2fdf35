#pragma once

#include <array>
#include <functional>
#include <memory>
#include <vector>

#include "interfaces/device/device.hpp"
#include "platform/devices/reference/late_work.hpp"
#include "platform/devices/reference/reference_memory.hpp"

namespace plait {

/// Finishes late, and checks every address when its work runs.
class ReferenceQueue final : public Queue {
 public:
  ReferenceQueue(std::shared_ptr<ReferenceMemory> memory, Scheduler& scheduler)
      : memory_(std::move(memory)), work_(std::make_shared<LateWork>(scheduler)) {}
  ~ReferenceQueue() override { work_->drain(); }

  [[nodiscard]] bool has_room() override { return work_->has_room(); }
  /// Reading what nothing wrote is a fault.
  Ticket move(DataType type, Op op, const Move& move) override;
  /// What nothing wrote stays so on the device, and reaches the host as bytes of all ones.
  Ticket copy(void* to, const void* from, std::size_t bytes) override;
  Ticket launch(const KernelLaunch& launch) override;
  bool poll(Ticket ticket) override { return work_->poll(ticket); }
  void request_wake(Ticket ticket) override { work_->request_wake(ticket); }
  void drain() noexcept override { work_->drain(); }

 private:
  /// A move, a copy or a launch that waits its turn. Its arrays are reused, so a warm queue
  /// allocates nothing.
  struct Operands {
    DataType type = DataType::uint8;
    Op op = Op::sum;
    std::size_t bytes = 0;
    std::uint32_t divisor = 1;
    std::vector<const std::byte*> sources;
    std::vector<std::byte*> destinations;
    KernelLaunch launch;
  };

  Operands& keep(const Move& move);
  void run_move(Operands& operands);
  void run_copy(const Operands& operands) const;

  std::shared_ptr<ReferenceMemory> memory_;
  std::shared_ptr<LateWork> work_;
  // One more than can be under way, so that the next is always free.
  std::array<Operands, LateWork::capacity + 1> operands_;
  std::size_t next_ = 0;
  std::vector<ReferenceMemory::Bytes> in_use_;  // By the move that runs.
};

}  // namespace plait
