#include "components/stream_manager/watchdog.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "interfaces/host/text.hpp"

namespace plait::streams {
namespace {

/// Ranks that disagree may wait for each other without a frame between them to show it.
constexpr Milliseconds stall_time{100};
/// A peer's links end when it fails, and the cause, which is the better error, may be on its way.
constexpr Milliseconds time_for_a_cause{250};
/// A local peer's death rings no doorbell before its sockets close, so a sleeper looks for itself.
constexpr Milliseconds pulse_time{200};
/// The transport manager fails the group much sooner, and names the late rank.
constexpr Milliseconds time_for_a_verdict{5000};

std::string describe_awaited(const Obstacles& obstacles) {
  std::vector<int> ranks(obstacles.awaited().begin(), obstacles.awaited().end());
  std::ranges::sort(ranks);
  return ranks.empty() ? "" : " for " + describe_ranks(ranks);
}

}  // namespace

TimePoint Watchdog::check(const GroupState& state, const Signature* signature,
                          const Obstacles& obstacles, const std::function<std::string()>& describe,
                          TimePoint now) {
  Group& group = *state.group;
  if (!obstacles.awaited().empty()) group.note_awaited(obstacles.awaited()[0], now);
  blocked_since_ = std::min(blocked_since_, now);
  peer_gone_since_ = obstacles.gone < 0 ? never : std::min(peer_gone_since_, now);
  const TimePoint give_up_on_peer = later(peer_gone_since_, time_for_a_cause);
  bring_forward(later(blocked_since_, own_timeout_), own_timeout_);
  const TimePoint deadline = deadline_;
  if (now >= blocked_since_ + stall_time && now >= host_asked_ + stall_time) {
    host_asked_ = now;
    if (state.host && state.host->is_interrupted()) {
      throw Error(ErrorKind::aborted, fmt::format("{} on group \"{}\" was interrupted on rank {}",
                                                  describe(), group.name(), group.rank()));
    }
  }
  if (now >= give_up_on_peer) {
    throw Error(ErrorKind::peer_lost,
                fmt::format("{} on group \"{}\" lost rank {}: it has died or left, or its "
                            "connection to rank {} broke",
                            describe(), group.name(), obstacles.gone, group.rank()));
  }
  if (now >= deadline) {
    const std::string complaint =
        fmt::format("{} on group \"{}\" timed out after {} s", describe(), group.name(),
                    std::chrono::duration<double>(timeout_).count());
    const std::string suspicion =
        fmt::format("; rank {} waited{}", group.rank(), describe_awaited(obstacles));
    if (now >= deadline + time_for_a_verdict)
      throw Error(ErrorKind::timeout, complaint + suspicion);
    if (!std::exchange(timeout_reported_, true))
      state.report_timeout(signature != nullptr ? signature->number : 0, complaint, suspicion);
    return now + pulse_time;
  }
  if (signature != nullptr && !stall_reported_) {
    if (now < blocked_since_ + stall_time) return std::min(deadline, blocked_since_ + stall_time);
    state.report_stall(*signature);
    stall_reported_ = true;
  }
  return std::min({deadline, give_up_on_peer, now + pulse_time});
}

}  // namespace plait::streams
