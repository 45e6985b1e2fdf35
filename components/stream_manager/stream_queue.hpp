#pragma once

#include <atomic>
#include <mutex>

#include "interfaces/host/scheduler.hpp"
#include "interfaces/host/work_queue.hpp"
#include "platform/threads/intrusive_queue.hpp"
#include "platform/threads/waiting.hpp"

namespace plait {

/// A stream. Whoever holds its *claim* runs its first work: a device thread for one step at a time,
/// or a waiting caller for as long as that work takes. Device threads give way to such callers.
class StreamQueue final : public WorkQueue, public Job {
 public:
  using Job::Job;

  void push(Work& work) override;
  void serve_until(const std::atomic<bool>& finished) override;
  SharedError error() override;
  SharedError take_error() override;

 private:
  class Waiter;

  Progress step() noexcept override;

  bool claim() { return !claimed_.load() && !claimed_.exchange(true); }
  void release();
  void hand_back();

  /// With the claim. `done` means that the first work has ended, or that there is none; then the
  /// claim is given up.
  Progress step_first() noexcept;
  /// With the claim. A failure is left for the next `step_first` to deliver.
  TimePoint prepare_first_to_sleep(TimePoint now) noexcept;

  IntrusiveQueue<Work, &Work::next_in_queue> queue_;
  std::atomic<int> unfinished_ = 0;
  std::atomic<bool> claimed_ = false;
  std::atomic<bool> claim_wanted_ = false;  // By a waiter that sleeps.
  std::atomic<int> waiters_ = 0;

  // These belong to the claim.
  Work* first_ = nullptr;
  SharedError first_error_;
  Patience patience_;

  bool resting_ = false;  // The scheduler holds this job. Only its own steps touch this.

  std::atomic<bool> has_error_ = false;
  std::mutex error_mutex_;
  SharedError error_;
};

}  // namespace plait
