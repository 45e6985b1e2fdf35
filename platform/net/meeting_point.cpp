#include "platform/net/meeting_point.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstring>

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

MeetingPoint MeetingPoint::on_this_host(const std::string& job) {
  return at(fmt::format("unix:plait-{:016x}", number_for(fmt::format("{} {}", ::geteuid(), job))),
            job, "");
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
  if (loopback_means_any && names_only_this_host()) return combine(hosts, ports);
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
