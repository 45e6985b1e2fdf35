#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "interfaces/collective/plan.hpp"
#include "interfaces/host/scheduler.hpp"

namespace plait {

/// A plan's kernel task. The executable offers it when it is ready, and whichever thread gets to it
/// first runs it: a device thread, or the executable's own driver if that has nothing else to do.
class KernelJob final : public Job {
 public:
  enum class State : std::uint8_t { resting, offered, running, finished };

  KernelJob(Scheduler& scheduler, std::shared_ptr<const Kernel> kernel)
      : Job(scheduler), kernel_(std::move(kernel)) {}

  [[nodiscard]] State state() const { return state_.load(std::memory_order_acquire); }

  /// While resting. The operands' arrays are copied.
  void offer(const Move& operands) {
    sources_.assign(operands.sources, operands.sources + operands.source_count);
    destinations_.assign(operands.destinations, operands.destinations + operands.destination_count);
    operands_ = operands;
    operands_.sources = sources_.data();
    operands_.destinations = destinations_.data();
    state_.store(State::offered, std::memory_order_release);
    wake();
  }

  bool run_if_offered() {
    if (!take(State::running)) return false;
    kernel_->run(operands_);
    state_.store(State::finished, std::memory_order_release);
    return true;
  }

  /// Once finished.
  void rest() { state_.store(State::resting, std::memory_order_relaxed); }

  /// Returns when the kernel is not running, and will not.
  void withdraw() {
    take(State::resting);
    while (state() == State::running) std::this_thread::yield();
  }

 private:
  bool take(State next) {
    State offered = State::offered;
    return state_.compare_exchange_strong(offered, next, std::memory_order_acq_rel);
  }

  Progress step() noexcept override {
    if (run_if_offered()) scheduler().ring();
    return Progress::done;
  }

  std::shared_ptr<const Kernel> kernel_;
  std::atomic<State> state_ = State::resting;
  Move operands_;
  std::vector<const std::byte*> sources_;
  std::vector<std::byte*> destinations_;
};

}  // namespace plait
