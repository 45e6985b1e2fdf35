#pragma once

#include <atomic>

#include "interfaces/host/current_error.hpp"
#include "interfaces/host/resumable.hpp"

namespace plait {

/// One entry of a stream. Its `step` and `prepare_to_sleep` throw to fail it.
class Work : public Resumable {
 public:
  /// Work that is behind a failure gets this instead of any step.
  virtual void abandon(const Error& cause) noexcept = 0;

  /// Records the outcome, before the next work begins. It must be brief.
  virtual void finish(const SharedError& error) noexcept = 0;

  /// The queue's last touch. Other threads are free to serve the queue meanwhile, so the host's
  /// callbacks run here.
  virtual void retire() noexcept = 0;

  /// For the queue.
  Work* next_in_queue = nullptr;
};

/// Runs work in order on the device threads, or on a thread that waits for it. Thread-safe.
class WorkQueue {
 public:
  virtual ~WorkQueue() = default;

  /// Takes no lock and allocates nothing. If the queue is empty, the first step runs right here.
  virtual void push(Work& work) = 0;

  /// Serves the queue on the calling thread until `finished`, which some queued work sets.
  virtual void serve_until(const std::atomic<bool>& finished) = 0;

  /// The failure that is making all work fail, if any; and the same, but ending it.
  [[nodiscard]] virtual SharedError error() = 0;
  virtual SharedError take_error() = 0;
};

}  // namespace plait
