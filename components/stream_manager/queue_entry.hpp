#pragma once

#include "interfaces/host/current_error.hpp"
#include "interfaces/host/resumable.hpp"

namespace plait::streams {

/// One entry of a `StreamQueue`. Its `step` and `prepare_to_sleep` throw to fail it.
class QueueEntry : public Resumable {
 public:
  /// An entry that is behind a failure gets this instead of any step.
  virtual void abandon(const Error& cause) noexcept = 0;

  /// Records the outcome, before the next entry begins. It must be brief.
  virtual void finish(const SharedError& error) noexcept = 0;

  /// The queue's last touch. Other threads are free to serve the queue meanwhile, so the host's
  /// callbacks run here.
  virtual void retire() noexcept = 0;

  /// For the queue.
  QueueEntry* next_in_queue = nullptr;
};

}  // namespace plait::streams
