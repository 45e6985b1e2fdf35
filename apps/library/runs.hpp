#pragma once

// A call from its start to its end, shaped like a `Resumable`. A blocking call has one on its
// stack, and a queued call in its operation. Whatever goes wrong fails the group, and what is then
// thrown is the group's first cause.

#include <span>

#include "apps/library/member.hpp"
#include "apps/library/watchdog.hpp"

namespace plait {

class CollectiveRun {
 public:
  CollectiveRun(Member& member, Executable& executable, const Call& call, Milliseconds timeout)
      : member_(member), executable_(executable), call_(call), watchdog_(timeout) {}

  Progress step() {
    try {
      Progress progress = Progress::blocked;
      if (!watchdog_.has_timed_out()) progress = started_ ? executable_.step() : start();
      if (progress != Progress::done && member_.group->failed()) throw member_.group->cause();
      return progress;
    } catch (...) {
      fail();
    }
  }

  /// Once it is done. No call can be waiting behind a blocking one, which so needs only `release`.
  void pass_turn(std::memory_order order = std::memory_order_seq_cst) {
    member_.turn.store(call_.signature.number + 1, order);
  }

  TimePoint prepare_to_sleep(TimePoint now);
  Watchdog& watchdog() { return watchdog_; }

  /// Inside a `catch`.
  [[noreturn]] void fail();
  /// Once the group has failed.
  void cancel() noexcept {
    if (started_) executable_.cancel();
  }

  [[nodiscard]] const Signature& signature() const { return call_.signature; }

 private:
  Progress start() {
    if (member_.turn.load() != call_.signature.number || member_.group->failed())
      return Progress::blocked;
    started_ = true;
    member_.group->note_begun(call_.signature.number);
    return executable_.start(call_);
  }

  Member& member_;
  Executable& executable_;
  const Call& call_;
  Watchdog watchdog_;
  bool started_ = false;
};

class TransferRun {
 public:
  TransferRun(Member& member, std::span<Transfer> batch, Milliseconds timeout)
      : member_(member),
        batch_(batch),
        first_(batch.empty() ? Transfer() : batch.front()),
        watchdog_(timeout) {}

  Progress step();
  TimePoint prepare_to_sleep(TimePoint now);
  Watchdog& watchdog() { return watchdog_; }
  [[noreturn]] void fail();

 private:
  Member& member_;
  std::span<Transfer> batch_;
  Transfer first_;  // A copy, since other threads write the batch.
  Watchdog watchdog_;
  bool started_ = false;
};

}  // namespace plait
