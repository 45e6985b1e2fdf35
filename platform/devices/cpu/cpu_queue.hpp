#pragma once

#include "interfaces/device/device.hpp"

namespace plait {

/// Does its work on the thread that submits it.
class CpuQueue final : public Queue {
 public:
  explicit CpuQueue(Scheduler& scheduler) : scheduler_(scheduler) {}

  [[nodiscard]] bool has_room() override { return true; }
  Ticket move(DataType type, Op op, const Move& move) override;
  Ticket copy(void* to, const void* from, std::size_t bytes) override;
  bool poll(Ticket /*ticket*/) override { return true; }
  void request_wake(Ticket /*ticket*/) override { scheduler_.ring(); }
  void drain() noexcept override {}

 private:
  Scheduler& scheduler_;
  Ticket latest_ = 0;
};

}  // namespace plait
