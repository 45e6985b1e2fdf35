#pragma once

// A call from its start to its end, shaped like a `Resumable`. A blocking call has one on its
// stack, and a queued call in its operation. Whatever goes wrong fails the group, and what is then
// thrown is the group's first cause.

#include <span>

#include "components/stream_manager/group_state.hpp"
#include "components/stream_manager/watchdog.hpp"

namespace plait::streams {

class CollectiveRun {
 public:
  /// Without an executable it is blocked until it is supplied with one.
  CollectiveRun(GroupState& state, Executable* executable, const Call& call, Milliseconds timeout)
      : state_(state), executable_(executable), call_(call), watchdog_(timeout) {}

  void supply(Executable& executable) { executable_ = &executable; }

  Progress step() {
    try {
      Progress progress = Progress::blocked;
      if (!watchdog_.has_timed_out()) progress = started_ ? executable_->step() : start();
      if (progress != Progress::done && state_.group->failed()) throw state_.group->cause();
      return progress;
    } catch (...) {
      fail();
    }
  }

  /// Once it is done. No call can be waiting behind a blocking one, which so needs only `release`.
  void pass_turn(std::memory_order order = std::memory_order_seq_cst) {
    state_.turn.store(call_.signature.number + 1, order);
  }

  TimePoint prepare_to_sleep(TimePoint now);
  Watchdog& watchdog() { return watchdog_; }

  /// Inside a `catch`.
  [[noreturn]] void fail();
  /// Once the group has failed.
  void cancel() noexcept {
    if (started_) executable_->cancel();
  }

 private:
  Progress start() {
    if (executable_ == nullptr || state_.turn.load() != call_.signature.number ||
        state_.group->failed())
      return Progress::blocked;
    started_ = true;
    state_.group->note_begun(call_.signature.number);
    return executable_->start(call_);
  }

  GroupState& state_;
  Executable* executable_;
  const Call& call_;
  Watchdog watchdog_;
  bool started_ = false;
};

class TransferRun {
 public:
  TransferRun(GroupState& state, std::span<Transfer> batch, Milliseconds timeout)
      : state_(state),
        batch_(batch),
        first_(batch.empty() ? Transfer() : batch.front()),
        watchdog_(timeout) {}

  Progress step();
  TimePoint prepare_to_sleep(TimePoint now);
  Watchdog& watchdog() { return watchdog_; }
  [[noreturn]] void fail();

 private:
  GroupState& state_;
  std::span<Transfer> batch_;
  Transfer first_;  // A copy, since other threads write the batch.
  Watchdog watchdog_;
  bool started_ = false;
};

}  // namespace plait::streams
