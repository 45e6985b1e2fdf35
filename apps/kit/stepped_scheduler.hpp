#pragma once

#include "interfaces/descriptor.hpp"
#include "interfaces/scheduler.hpp"
#include "platform/resting_jobs.hpp"
#include "platform/run_queue.hpp"
#include "platform/vital_sign.hpp"

namespace plait::kit {

/// A scheduler without threads, whose clock stands still until the test moves it. On a bus, a step
/// delivers at most one message. Several runtimes may share it. One thread uses it.
class SteppedScheduler final : public Scheduler {
 public:
  SteppedScheduler();
  ~SteppedScheduler() override {
    clear();
    vital_sign_.let_go();
  }

  /// Gives one job one step. False if no job wanted one.
  bool step() { return step_one_job().has_value(); }
  /// Steps until every job rests or is blocked. Throws if that never happens.
  void run();
  /// Moves the clock, and runs at each deadline on the way.
  void advance(Milliseconds time);
  /// Drops all jobs.
  void clear();

  [[nodiscard]] TimePoint now() const override { return now_; }
  void enqueue(std::shared_ptr<Job> job) override { queue_.push(std::move(job)); }
  void wake_later(Job& job, TimePoint deadline, std::optional<std::uint32_t> rings) override {
    resting_.wake_later(job, deadline, rings);
  }
  /// Runs, and then skips to the next deadline. Throws where a real thread would sleep for ever.
  void sleep(TimePoint deadline, std::uint32_t rings) override;
  void ring() override { resting_.ring(); }
  [[nodiscard]] std::uint32_t rings() const override { return resting_.rings().load(); }
  [[nodiscard]] int doorbell() const override { return doorbell_.get(); }
  [[nodiscard]] int vital_sign() const override { return vital_sign_.file(); }

 private:
  std::optional<Progress> step_one_job();

  TimePoint now_;
  Descriptor doorbell_;
  RestingJobs resting_;
  VitalSign vital_sign_;
  RunQueue queue_;
};

}  // namespace plait::kit
