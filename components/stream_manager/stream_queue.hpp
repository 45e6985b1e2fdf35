#pragma once

#include <atomic>
#include <mutex>

#include "components/stream_manager/queue_entry.hpp"
#include "interfaces/host/scheduler.hpp"
#include "platform/threads/intrusive_queue.hpp"
#include "platform/threads/waiting.hpp"

namespace plait::streams {

/// Runs a stream's entries in order. Whoever holds its *claim* runs the first: a device thread for
/// one step at a time, or a waiting caller for as long as that entry takes. Device threads give way
/// to such callers. Thread-safe.
class StreamQueue final : public Job {
 public:
  using Job::Job;

  /// Takes no lock and allocates nothing. If the queue is empty, the first step runs right here.
  void push(QueueEntry& work);

  /// Serves the queue on the calling thread until `finished`, which some entry sets.
  void serve_until(const std::atomic<bool>& finished);

  /// The failure that is making all entries fail, if any; and the same, but ending it.
  [[nodiscard]] SharedError error();
  SharedError take_error();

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

  IntrusiveQueue<QueueEntry, &QueueEntry::next_in_queue> queue_;
  std::atomic<int> unfinished_ = 0;
  std::atomic<bool> claimed_ = false;
  std::atomic<bool> claim_wanted_ = false;  // By a waiter that sleeps.
  std::atomic<int> waiters_ = 0;

  // These belong to the claim.
  QueueEntry* first_ = nullptr;
  SharedError first_error_;
  Patience patience_;

  bool resting_ = false;  // The scheduler holds this job. Only its own steps touch this.

  std::atomic<bool> has_error_ = false;
  std::mutex error_mutex_;
  SharedError error_;
};

}  // namespace plait::streams
