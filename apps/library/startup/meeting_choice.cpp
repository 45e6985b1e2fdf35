#include "apps/library/startup/meeting_choice.hpp"

#include <fmt/format.h>

#include "plait/error.hpp"
#include "platform/net/user_secret.hpp"
#include "platform/os/variables.hpp"

namespace plait {
namespace {

/// On a Unix socket the kernel vouches for the user. Over TCP, only a secret does.
MeetingPoint secured(MeetingPoint point) {
  if (!point.unix_address.empty() || !point.credentials.secret.empty()) return point;
  try {
    point.credentials.secret = user_secret();
    return point;
  } catch (const Error&) {
    if (!point.names_only_this_host()) throw;
    // As in a container with no home directory.
    return MeetingPoint::on_this_host(point.credentials.label + point.describe());
  }
}

MeetingPoint ready_for(const Launch& launch, const MeetingPoint& place, bool is_given) {
  MeetingPoint point = launch.seat.size == 1 ? place : secured(place);
  point.nameless = !launch.job_is_unique && !is_given;
  return point;
}

/// From `PLAIT_ROOT`.
std::optional<MeetingPoint> given_root(const Launch& launch, const std::string& job) {
  const std::optional<std::string> root = variable("PLAIT_ROOT");
  if (!root) return std::nullopt;
  const MeetingPoint place = MeetingPoint::at(*root, job, "PLAIT_ROOT");
  return ready_for(launch, place, !place.unix_address.empty());
}

MeetingPoint place_of(const Launch& launch) {
  if (launch.on_one_host || launch.seat.size == 1) return MeetingPoint::on_this_host(launch.job);
  if (const auto master = variable("MASTER_ADDR")) {
    MeetingPoint place = MeetingPoint::at(*master, launch.job, "MASTER_ADDR");
    place.loopback_means_any = true;
    return place;
  }
  if (!launch.root_host.empty())
    return MeetingPoint::at(launch.root_host, launch.job, "rank 0's host");
  throw Error(ErrorKind::invalid_argument,
              fmt::format("this job has {} ranks by {}, but nothing says where rank 0 runs: set "
                          "PLAIT_ROOT to its host on all ranks",
                          launch.seat.size, launch.launcher));
}

}  // namespace

MeetingPoint meeting_point_of(const Launch& launch) {
  if (auto point = given_root(launch, launch.job)) return std::move(*point);
  return ready_for(launch, place_of(launch), false);
}

MeetingPoint meeting_point_of_table(const Launch& launch, const std::string& layout,
                                    const HostAndPort& root, bool one_server) {
  const std::string job = launch.job + layout;
  if (auto point = given_root(launch, job)) return std::move(*point);
  if (one_server)
    return ready_for(launch, MeetingPoint::on_this_host(fmt::format("{} {}", job, root.port)),
                     root.port != 0);
  if (root.host.empty()) {
    throw Error(ErrorKind::invalid_argument,
                "the rank table gives rank 0's server no host_ip, or in version 2.0 no IPV4 or "
                "IPV6 address: add one, or set PLAIT_ROOT to that host on all ranks");
  }
  return ready_for(
      launch, MeetingPoint::at(tcp_address(root), job, "the host_ip of rank 0's server"), false);
}

}  // namespace plait
