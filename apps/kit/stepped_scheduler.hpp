#pragma once

#include <memory>
#include <optional>

#include "interfaces/host/scheduler.hpp"

namespace plait::kit {

/// A scheduler without threads, whose clock stands still until the test moves it. On a bus, a step
/// delivers at most one message. Several runtimes may share it. One thread uses it.
class SteppedScheduler final : public Scheduler {
 public:
  SteppedScheduler();
  ~SteppedScheduler() override;

  /// Gives one job one step. False if no job wanted one.
  bool step() { return step_one_job().has_value(); }
  /// Steps until every job rests or is blocked. Throws if that never happens.
  void run();
  /// Moves the clock, and runs at each deadline on the way.
  void advance(Milliseconds time);
  /// Drops all jobs.
  void clear();

  [[nodiscard]] TimePoint now() const override { return now_; }
  void enqueue(std::shared_ptr<Job> job) override;
  void wake_later(Job& job, TimePoint deadline, std::optional<std::uint32_t> rings) override;
  /// Runs, and then skips to the next deadline. Throws where a real thread would sleep for ever.
  void sleep(TimePoint deadline, std::uint32_t rings) override;
  void ring() override;
  [[nodiscard]] std::uint32_t rings() const override;
  [[nodiscard]] int doorbell() const override;
  [[nodiscard]] int vital_sign() const override;

 private:
  struct State;

  std::optional<Progress> step_one_job();

  TimePoint now_;
  std::unique_ptr<State> state_;
};

}  // namespace plait::kit
