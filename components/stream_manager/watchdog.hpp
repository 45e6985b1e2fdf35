#pragma once

#include <functional>
#include <string>

#include "components/stream_manager/group_state.hpp"
#include "interfaces/collective/obstacles.hpp"
#include "interfaces/host/clock.hpp"

namespace plait::streams {

/// Decides when a blocked call has waited for long enough. Its clock starts when the call first
/// sleeps, about a millisecond after it first blocks, so a call that never sleeps never reads one.
class Watchdog {
 public:
  explicit Watchdog(Milliseconds timeout) : own_timeout_(timeout), timeout_(timeout) {}

  /// Throws if the call must fail, and otherwise returns when to ask again. `signature` is null for
  /// sends and receives; `describe` names the call.
  TimePoint check(const GroupState& state, const Signature* signature, const Obstacles& obstacles,
                  const std::function<std::string()>& describe, TimePoint now);

  /// Takes this deadline, which ends a wait of `timeout`, if it is sooner than the present one.
  void bring_forward(TimePoint deadline, Milliseconds timeout) {
    if (deadline >= deadline_) return;
    deadline_ = deadline;
    timeout_ = timeout;
  }

  /// From then on the call must not succeed, since its group is about to fail.
  [[nodiscard]] bool has_timed_out() const { return timeout_reported_; }

 private:
  Milliseconds own_timeout_;
  Milliseconds timeout_;
  TimePoint deadline_ = never;
  TimePoint blocked_since_ = never;
  TimePoint peer_gone_since_ = never;
  TimePoint host_asked_ = TimePoint::min();
  bool stall_reported_ = false;
  bool timeout_reported_ = false;
};

}  // namespace plait::streams
