#include "apps/library/watchdog.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "interfaces/text.hpp"

namespace plait {
namespace {

/// Ranks that disagree may wait for each other without a frame between them to show it.
constexpr Milliseconds stall_time{100};
/// A peer's links end when it fails, and the cause, which is the better error, may be on its way.
constexpr Milliseconds time_for_a_cause{250};

std::string describe_awaited(const Obstacles& obstacles) {
  std::vector<int> ranks(obstacles.awaited().begin(), obstacles.awaited().end());
  std::ranges::sort(ranks);
  return ranks.empty() ? "" : " for " + describe_ranks(ranks);
}

}  // namespace

TimePoint Watchdog::check(const Member& member, const Signature* signature,
                          const Obstacles& obstacles, const std::function<std::string()>& describe,
                          TimePoint now) {
  const Group& group = *member.group;
  blocked_since_ = std::min(blocked_since_, now);
  peer_gone_since_ = obstacles.gone < 0 ? never : std::min(peer_gone_since_, now);
  const TimePoint give_up_on_peer = later(peer_gone_since_, time_for_a_cause);
  const TimePoint deadline = later(blocked_since_, timeout_);
  if (now >= give_up_on_peer) {
    throw Error(
        ErrorKind::peer_lost,
        fmt::format("{} on group \"{}\": rank {} waits for rank {}, which has left the group",
                    describe(), group.name(), group.rank(), obstacles.gone));
  }
  if (now >= deadline) {
    throw Error(
        ErrorKind::timeout,
        fmt::format("{} on group \"{}\": rank {} has waited {} s{}, which is the call's timeout",
                    describe(), group.name(), group.rank(),
                    std::chrono::duration<double>(timeout_).count(), describe_awaited(obstacles)));
  }
  if (signature != nullptr && !stall_reported_) {
    if (now < blocked_since_ + stall_time) return std::min(deadline, blocked_since_ + stall_time);
    member.report_stall(*signature);
    stall_reported_ = true;
  }
  return std::min(deadline, give_up_on_peer);
}

}  // namespace plait
