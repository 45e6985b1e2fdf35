#include "apps/library/startup/meeting_point.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstring>

#include "apps/library/startup/user_secret.hpp"
#include "interfaces/host/text.hpp"
#include "plait/error.hpp"
#include "platform/net/addresses.hpp"
#include "platform/os/variables.hpp"

namespace plait {
namespace {

std::uint64_t number_for(const std::string& text) {
  std::uint64_t number = 0;
  std::memcpy(&number, digest_of(text).data(), sizeof number);
  return number;
}

/// From 20000 to 28999: below torchrun's usual ports, and those that the kernel hands out.
std::vector<std::uint16_t> ports_for(const std::string& job) {
  std::vector<std::uint16_t> ports(4);
  for (std::size_t i = 0; i < ports.size(); ++i)
    ports[i] = 20000 + (number_for(fmt::format("{} {}", i, job)) % 9000);
  return ports;
}

std::vector<std::string> combine(const std::vector<std::string>& hosts,
                                 const std::vector<std::uint16_t>& ports) {
  std::vector<std::string> addresses;
  for (const std::uint16_t port : ports) {
    for (const std::string& host : hosts) addresses.push_back(tcp_address({host, port}));
  }
  return addresses;
}

MeetingPoint on_this_host(const std::string& job) {
  return MeetingPoint::at(
      fmt::format("unix:plait-{:016x}", number_for(fmt::format("{} {}", ::geteuid(), job))), job,
      "");
}

bool is_only_this_host(const std::string& host) { return host == "localhost" || is_loopback(host); }

/// On a Unix socket the kernel vouches for the user. Over TCP, only a secret does.
MeetingPoint secured(MeetingPoint point) {
  if (!point.unix_address.empty() || !point.credentials.secret.empty()) return point;
  try {
    point.credentials.secret = user_secret();
    return point;
  } catch (const Error&) {
    if (!is_only_this_host(point.host)) throw;
    // As in a container with no home directory.
    return on_this_host(point.credentials.label + point.describe());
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
  if (launch.on_one_host || launch.seat.size == 1) return on_this_host(launch.job);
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

MeetingPoint MeetingPoint::at(const std::string& where, const std::string& job,
                              std::string_view origin) {
  MeetingPoint point{
      .credentials = {.label = job, .secret = variable("PLAIT_SECRET").value_or("")}};
  if (where.starts_with("unix:")) {
    point.unix_address = where;
    return point;
  }
  const auto parsed = parse_host_and_port(std::string_view(where).substr(is_tcp(where) ? 4 : 0));
  if (!parsed) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("{} is \"{:.200}\"; give HOST, HOST:PORT, [IPV6]:PORT or unix:NAME",
                            origin, where));
  }
  point.host = parsed->host;
  point.ports = parsed->port != 0 ? std::vector{parsed->port} : ports_for(job);
  return point;
}

MeetingPoint MeetingPoint::of(const Launch& launch) {
  if (auto point = given_root(launch, launch.job)) return std::move(*point);
  return ready_for(launch, place_of(launch), false);
}

MeetingPoint MeetingPoint::of_table(const Launch& launch, const std::string& layout,
                                    const HostAndPort& root, bool one_server) {
  const std::string job = launch.job + layout;
  if (auto point = given_root(launch, job)) return std::move(*point);
  if (one_server)
    return ready_for(launch, on_this_host(fmt::format("{} {}", job, root.port)), root.port != 0);
  if (root.host.empty()) {
    throw Error(ErrorKind::invalid_argument,
                "the rank table gives rank 0's server no host_ip: add it, or set PLAIT_ROOT to "
                "that host on all ranks");
  }
  return ready_for(launch, at(tcp_address(root), job, "the host_ip of rank 0's server"), false);
}

std::string MeetingPoint::token_for(const std::string& address, const std::string& secret) {
  return address + "/" + secret;
}

MeetingPoint MeetingPoint::from_token(const std::string& token) {
  const std::string bare = without_spaces(token);
  const std::size_t slash = bare.rfind('/');
  if (slash == std::string::npos || !(bare.starts_with("unix:") || is_tcp(bare))) {
    throw Error(
        ErrorKind::invalid_argument,
        fmt::format("\"{:.40}\" is not a root token; Runtime::create_root_token makes one", token));
  }
  MeetingPoint point = at(bare.substr(0, slash), "", "the root token's address");
  point.credentials.secret = bare.substr(slash + 1);
  point.opened_by_rank_0 = false;
  return point;
}

std::vector<std::string> MeetingPoint::addresses_to_try() const {
  if (!unix_address.empty()) return {unix_address};
  return combine(resolve(host), ports);
}

// A name may mean something else to the other ranks than it does here, often 127.0.1.1; and an
// address may be that of a gateway. So unless the address is ours, this listens on all.
std::vector<std::string> MeetingPoint::addresses_to_open() const {
  if (!unix_address.empty()) return {unix_address};
  std::vector<std::string> hosts{"::", "0.0.0.0"};
  if (loopback_means_any && is_only_this_host(host)) return combine(hosts, ports);
  if (host == "localhost") hosts = resolve(host);
  if (is_loopback(host) || (to_socket_address({host}) && route_to(host) == resolve(host).at(0)))
    hosts = {host};
  return combine(hosts, ports);
}

std::string MeetingPoint::describe() const {
  return unix_address.empty() ? fmt::format("{}, port {}", host, fmt::join(ports, " or "))
                              : unix_address;
}

}  // namespace plait
