#include "components/stream_manager/stream_queue.hpp"

#include <utility>

namespace plait::streams {

/// A caller in `serve_until`.
class StreamQueue::Waiter {
 public:
  Waiter(StreamQueue& queue, const std::atomic<bool>& finished)
      : queue_(queue), finished_(finished) {}

  Progress step() {
    if (!has_claim_) {
      if (finished_.load()) return Progress::done;
      if (!queue_.claim()) return Progress::blocked;
      if (finished_.load()) {
        queue_.release();
        return Progress::done;
      }
    }
    const Progress progress = queue_.step_first();
    has_claim_ = progress != Progress::done;
    return has_claim_ ? progress : Progress::advanced;
  }

  TimePoint prepare_to_sleep(TimePoint now) {
    if (has_claim_) return queue_.prepare_first_to_sleep(now);
    queue_.claim_wanted_.store(true);
    return never;
  }

 private:
  StreamQueue& queue_;
  const std::atomic<bool>& finished_;
  bool has_claim_ = false;
};

void StreamQueue::push(QueueEntry& work) {
  const bool was_empty = unfinished_.fetch_add(1) == 0;
  queue_.push(work);
  if (was_empty && claim() && step_first() != Progress::done) release();
  hand_back();
}

void StreamQueue::serve_until(const std::atomic<bool>& finished) {
  waiters_.fetch_add(1);
  Waiter waiter(*this, finished);
  drive(waiter, scheduler());
  waiters_.fetch_sub(1);
  hand_back();
}

void StreamQueue::hand_back() {
  if (unfinished_.load() > 0) wake();
}

void StreamQueue::release() {
  claimed_.store(false);
  if (claim_wanted_.load() && claim_wanted_.exchange(false)) scheduler().ring();
}

Progress StreamQueue::step() noexcept {
  if (std::exchange(resting_, false)) scheduler().wake_later(*this, never, std::nullopt);
  // Whoever is in the way hands the rest back.
  if (unfinished_.load() == 0 || waiters_.load() > 0 || !claim()) return Progress::done;
  Progress progress = step_first();
  if (const TimePoint now = scheduler().now();
      progress == Progress::blocked && patience_.has_run_out(now)) {
    const std::uint32_t rings = scheduler().rings();
    const TimePoint deadline = prepare_first_to_sleep(now);
    progress = step_first();
    if (progress == Progress::blocked) {
      release();
      resting_ = true;
      scheduler().wake_later(*this, deadline, rings);
      return Progress::done;
    }
  }
  if (progress == Progress::done) return Progress::advanced;
  release();
  return progress;
}

Progress StreamQueue::step_first() noexcept {
  if (first_ == nullptr) {
    first_ = queue_.pop();
    if (first_ == nullptr) {
      release();
      return Progress::done;
    }
    first_error_ = error();
    if (first_error_) first_->abandon(*first_error_);
  }
  try {
    const Progress progress = first_error_ ? Progress::done : first_->step();
    if (progress != Progress::blocked) patience_.renew();
    if (progress != Progress::done) return progress;
  } catch (...) {
    first_error_ = share(current_error());
    patience_.renew();
  }
  if (first_error_) {
    const std::scoped_lock lock(error_mutex_);
    if (!error_) error_ = first_error_;
    has_error_.store(true);
  }
  QueueEntry& work = *std::exchange(first_, nullptr);
  work.finish(std::exchange(first_error_, nullptr));
  unfinished_.fetch_sub(1);
  release();
  work.retire();
  return Progress::done;
}

TimePoint StreamQueue::prepare_first_to_sleep(TimePoint now) noexcept {
  try {
    return first_->prepare_to_sleep(now);
  } catch (...) {
    first_error_ = share(current_error());
    return now;
  }
}

SharedError StreamQueue::error() {
  if (!has_error_.load()) return nullptr;
  const std::scoped_lock lock(error_mutex_);
  return error_;
}

SharedError StreamQueue::take_error() {
  if (!has_error_.load()) return nullptr;
  const std::scoped_lock lock(error_mutex_);
  has_error_.store(false);
  return std::exchange(error_, nullptr);
}

}  // namespace plait::streams
