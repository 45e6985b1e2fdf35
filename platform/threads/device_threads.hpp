#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "interfaces/host/scheduler.hpp"
#include "platform/os/vital_sign.hpp"
#include "platform/threads/lent_threads.hpp"
#include "platform/threads/reactor.hpp"
#include "platform/threads/resting_jobs.hpp"
#include "platform/threads/run_queue.hpp"

namespace plait {

/// The threads that serve a runtime's jobs, one step each in turn. They use no CPU when there is
/// nothing to do. Those that it starts take no signals; those that are lent stay as the host has
/// set them up.
class DeviceThreads final : public Scheduler {
 public:
  /// Starts `count` of them, and can `grow` to `most`. They are pinned to the `cpus` in turn, or
  /// else inherit the caller's affinity. With a `lender` it borrows `count`, and no more.
  explicit DeviceThreads(int count, int most = 0, std::vector<int> cpus = {},
                         const LentThreads::Lender& lender = {});
  ~DeviceThreads() override;

  /// Lets the current steps end, and drops all jobs. Not from a device thread.
  void stop();

  /// Starts threads until there are `count`, or as many as there may be.
  void grow(int count);
  [[nodiscard]] int most() const { return static_cast<int>(ids_.size()); }

  [[nodiscard]] bool is_current_thread() const;
  [[nodiscard]] const std::shared_ptr<Reactor>& reactor() const { return reactor_; }

  /// From a job's step: moves its thread off that CPU, if it is there and is not the host's.
  void leave_cpu(int cpu) const;

  [[nodiscard]] TimePoint now() const override { return std::chrono::steady_clock::now(); }
  void enqueue(std::shared_ptr<Job> job) override;
  [[nodiscard]] bool has_waiting_job() const override { return queue_.size() > 0; }
  void wake_later(Job& job, TimePoint deadline, std::optional<std::uint32_t> rings) override {
    resting_.wake_later(job, deadline, rings);
  }
  void sleep(TimePoint deadline, std::uint32_t rings) override;
  void ring() override;
  [[nodiscard]] std::uint32_t rings() const override { return resting_.rings().load(); }
  [[nodiscard]] int doorbell() const override { return reactor_->doorbell(); }
  [[nodiscard]] int vital_sign() const override { return vital_sign_.file(); }

 private:
  void work_as(int number);
  void serve();
  /// A job that wants another step is left in `job`, and keeps its thread until another waits.
  std::optional<Progress> run_one_job(std::shared_ptr<Job>& job);
  void look_for_a_job(TimePoint until);
  void sleep_in_reactor(TimePoint deadline);
  void call_for_help();

  RunQueue queue_;
  RestingJobs resting_;
  VitalSign vital_sign_;
  std::shared_ptr<Reactor> reactor_;
  std::atomic<int> looking_ = 0;
  std::atomic<int> in_reactor_ = 0;
  std::atomic<int> sleeping_callers_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::atomic<std::thread::id>> ids_;
  std::vector<int> cpus_;
  bool are_lent_;
  LentThreads lent_{[this](int number) { work_as(number); }};
  std::mutex growth_mutex_;
  std::vector<std::thread> threads_;
};

}  // namespace plait
