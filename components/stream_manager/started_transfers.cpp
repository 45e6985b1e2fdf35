#include "components/stream_manager/started_transfers.hpp"

#include <algorithm>

namespace plait::streams {

/// Steps one operation, and keeps what it throws for its end.
class StartedTransfers::Driver {
 public:
  explicit Driver(QueueEntry& work) : work_(work) {}

  Progress step() noexcept {
    try {
      if (!error_) return work_.step();
    } catch (...) {
      error_ = share(current_error());
    }
    return Progress::done;
  }

  /// If this fails, so has the group, and the next step of any operation ends it.
  TimePoint prepare_to_sleep(TimePoint now) noexcept {
    try {
      return work_.prepare_to_sleep(now);
    } catch (...) {
      error_ = share(current_error());
      return now;
    }
  }

  /// Without the lock, since it runs the host's callbacks.
  void end() noexcept {
    work_.finish(error_);
    work_.retire();
  }

 private:
  QueueEntry& work_;
  SharedError error_;
};

Completion::Reference StartedTransfers::start(const std::shared_ptr<StreamCore>& core,
                                              std::shared_ptr<GroupState> state, Transfer transfer,
                                              Milliseconds timeout) {
  std::unique_lock lock(mutex_);
  Operation& operation = Operation::take(core);
  Completion::Reference completion(&operation);
  transfer.watcher = &operation;
  try {
    list(operation, transfer.peer);
    operation.run(std::move(state), {&transfer, 1}, timeout, true);
  } catch (...) {
    unlist(operation);
    throw;
  }
  operation.add_reference();
  // From here on the messenger's word counts, and the step sees what came before.
  operation.listing.is_listed.store(true);
  Driver driver(operation);
  if (driver.step() == Progress::done) {
    unlist(operation);
    lock.unlock();
    driver.end();
  } else {
    if (timeout != forever) bring_forward(operation, operation.limit(timeout));
    // Any message wakes the job if it has others to watch, so one more receive gives it nothing to
    // do.
    const bool is_covered = !transfer.sends && by_deadline_.begin()->second != &operation;
    lock.unlock();
    if (!is_covered) wake();
  }
  return completion;
}

void StartedTransfers::list(Operation& operation, int peer) {
  Operation::Listing& listing = operation.listing;
  listing.number = ++started_;
  listing.peer = peer;
  listing.deadline = never;
  by_peer_.emplace(std::pair(peer, listing.number), &operation);
  by_deadline_.emplace(std::pair(never, listing.number), &operation);
}

bool StartedTransfers::unlist(Operation& operation) noexcept {
  Operation::Listing& listing = operation.listing;
  by_peer_.erase({listing.peer, listing.number});
  by_deadline_.erase({listing.deadline, listing.number});
  return listing.is_listed.exchange(false);
}

void StartedTransfers::note_done(Operation& operation) noexcept {
  if (!operation.listing.is_listed.load()) return;
  operation.add_reference();
  noted_.push(operation);
  wake();
}

void StartedTransfers::note_deadline(Operation& operation, TimePoint deadline) {
  const std::scoped_lock lock(mutex_);
  bring_forward(operation, deadline);
}

void StartedTransfers::bring_forward(Operation& operation, TimePoint deadline) {
  Operation::Listing& listing = operation.listing;
  if (!listing.is_listed.load() || deadline >= listing.deadline) return;
  auto entry = by_deadline_.extract({listing.deadline, listing.number});
  entry.key().first = listing.deadline = deadline;
  by_deadline_.insert(std::move(entry));
}

bool StartedTransfers::try_to_run(Operation& operation) {
  if (const std::scoped_lock lock(mutex_); !unlist(operation)) return false;
  Driver driver(operation);
  drive(driver, scheduler());
  driver.end();
  return true;
}

void StartedTransfers::end_all() noexcept {
  while (advance() != Progress::done) {
  }
}

Progress StartedTransfers::step() noexcept {
  if (std::exchange(resting_, false)) scheduler().wake_later(*this, never, std::nullopt);
  Progress progress = advance();
  if (const TimePoint now = scheduler().now();
      progress == Progress::blocked && patience_.has_run_out(now)) {
    const std::uint32_t rings = scheduler().rings();
    std::unique_lock lock(mutex_);
    const TimePoint deadline = prepare_to_sleep(now);
    lock.unlock();
    progress = advance();
    if (progress == Progress::blocked) {
      resting_ = true;
      scheduler().wake_later(*this, deadline, rings);
      return Progress::done;
    }
  }
  if (progress != Progress::blocked) patience_.renew();
  return progress;
}

Progress StartedTransfers::advance() noexcept {
  Completion::Reference noted;  // It is dropped after the lock.
  std::unique_lock lock(mutex_);
  Operation* operation = noted_.pop();
  const bool is_noted = operation != nullptr;
  if (is_noted) {
    noted.reset(operation);
    if (!operation->listing.is_listed.load()) return Progress::advanced;
  } else if (by_peer_.empty()) {
    return Progress::done;
  } else {
    operation = by_peer_.begin()->second;
  }
  Driver driver(*operation);
  if (const Progress progress = driver.step(); progress != Progress::done)
    return is_noted ? Progress::advanced : progress;
  unlist(*operation);
  lock.unlock();
  driver.end();
  return Progress::advanced;
}

TimePoint StartedTransfers::prepare_to_sleep(TimePoint now) noexcept {
  if (by_deadline_.empty()) return now;
  TimePoint deadline = Driver(*by_deadline_.begin()->second).prepare_to_sleep(now);
  for (auto oldest = by_peer_.begin(); oldest != by_peer_.end();
       oldest = by_peer_.lower_bound({oldest->first.first + 1, 0}))
    deadline = std::min(deadline, Driver(*oldest->second).prepare_to_sleep(now));
  return deadline;
}

}  // namespace plait::streams
