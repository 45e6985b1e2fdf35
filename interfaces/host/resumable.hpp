#pragma once

#include <cstdint>

#include "interfaces/host/clock.hpp"

namespace plait {

enum class Progress : std::uint8_t {
  advanced,  ///< Did some work; more is left.
  blocked,   ///< Could do nothing: something outside must happen first.
  done,
};

/// Work that never holds a thread while it waits. One thread at a time drives it.
///
/// A driver that is tired of polling reads `Scheduler::rings()`, calls `prepare_to_sleep`, steps
/// once more, and sleeps only if that step is still blocked and no ring has come since.
class Resumable {
 public:
  virtual ~Resumable() = default;

  /// Does a bounded amount of work.
  virtual Progress step() = 0;

  /// Arranges for the scheduler's doorbell to ring when a step could advance, and returns when to
  /// look again even without a ring. Timeouts are noticed here, which keeps the clock out of
  /// `step`.
  virtual TimePoint prepare_to_sleep(TimePoint now) = 0;
};

}  // namespace plait
