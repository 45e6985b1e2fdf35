#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "interfaces/host/clock.hpp"
#include "interfaces/host/resumable.hpp"

namespace plait {

class Scheduler;

/// What device threads serve: an actor, a stream, a helper of an executable. A job runs on one
/// thread at a time, though not always the same one. It must be owned by a `shared_ptr`.
class Job : public std::enable_shared_from_this<Job> {
 public:
  explicit Job(Scheduler& scheduler) : scheduler_(scheduler) {}
  virtual ~Job() = default;

  /// From any thread, without a lock: a step will begin after this call.
  void wake();

  /// For schedulers: takes one step, and returns whether the job wants another.
  bool run(Progress& progress);

 protected:
  /// Bounded work. After `done` the job rests until it is woken.
  virtual Progress step() noexcept = 0;

  [[nodiscard]] Scheduler& scheduler() const { return scheduler_; }

 private:
  friend class RunQueue;

  Scheduler& scheduler_;
  std::atomic<std::uint32_t> wakes_ = 0;  // Not yet served; nonzero while queued or running.
  std::shared_ptr<Job> self_;             // Keeps the job alive in a run queue.
  Job* next_ = nullptr;
};

/// Runs jobs, and has the doorbell: the one signal for "something that a sleeper waits for may have
/// happened". A ring wakes every sleeper of the runtime, and each looks for itself.
///
/// All methods may be called from any thread, unless they say otherwise.
class Scheduler : public Clock {
 public:
  /// For `Job::wake`.
  virtual void enqueue(std::shared_ptr<Job> job) = 0;

  /// Whether a job waits for a thread. If none does, a step may take a little longer.
  [[nodiscard]] virtual bool has_waiting_job() const { return true; }

  /// From the job's own step: wakes it at `deadline`, or sooner if `rings` is given and `rings()`
  /// comes to differ from it. This replaces the job's earlier request; `never` and no `rings`
  /// withdraws it.
  virtual void wake_later(Job& job, TimePoint deadline, std::optional<std::uint32_t> rings) = 0;

  /// Blocks the calling thread until `deadline`, or until `rings()` differs from `rings`, or less.
  virtual void sleep(TimePoint deadline, std::uint32_t rings) = 0;

  virtual void ring() = 0;
  [[nodiscard]] virtual std::uint32_t rings() const = 0;

  /// An eventfd that rings the doorbell when written, for other processes.
  [[nodiscard]] virtual int doorbell() const = 0;

  /// The file of a `VitalSign` that is held while this runs, for other processes.
  [[nodiscard]] virtual int vital_sign() const = 0;
};

}  // namespace plait
