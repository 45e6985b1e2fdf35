#include "platform/net/addresses.hpp"

#include <fmt/format.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <memory>
#include <set>

#include "interfaces/host/descriptor.hpp"
#include "interfaces/host/text.hpp"
#include "plait/error.hpp"
#include "platform/os/system_error.hpp"

namespace plait {
namespace {

SocketAddress copy_address(const sockaddr* address) {
  SocketAddress copy{.length = static_cast<socklen_t>(address->sa_family == AF_INET
                                                          ? sizeof(sockaddr_in)
                                                          : sizeof(sockaddr_in6))};
  std::memcpy(&copy.storage, address, copy.length);
  return copy;
}

std::vector<SocketAddress> look_up(const HostAndPort& where, int flags) {
  addrinfo hints{};
  hints.ai_flags = flags | AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (::getaddrinfo(where.host.c_str(), std::to_string(where.port).c_str(), &hints, &first) != 0)
    return {};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);
  std::vector<SocketAddress> addresses;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next)
    addresses.push_back(copy_address(entry->ai_addr));
  return addresses;
}

struct Interface {
  std::string name;
  std::string host;
};

/// IPv4 first. A link-local IPv6 address means nothing to another machine, and is left out.
std::vector<Interface> list_interfaces() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) throw_system_error("list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  std::vector<Interface> interfaces;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
      if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != family ||
          (entry->ifa_flags & IFF_UP) == 0)
        continue;
      std::string host = from_socket_address(copy_address(entry->ifa_addr)).host;
      if (host.find('%') == std::string::npos)
        interfaces.push_back({entry->ifa_name, std::move(host)});
    }
  }
  return interfaces;
}

std::optional<std::string> first_fitting(const std::vector<Interface>& interfaces,
                                         std::string_view list) {
  const bool excludes = list.starts_with('^');
  list.remove_prefix(excludes ? 1 : 0);
  const bool exact = list.starts_with('=');
  const std::vector<std::string_view> names = split(list.substr(exact ? 1 : 0), ',');
  const auto first_where = [&](auto fits) {
    const auto found = std::ranges::find_if(interfaces, fits);
    return found == interfaces.end() ? std::nullopt : std::optional(found->host);
  };
  if (excludes) {
    return first_where([&](const Interface& one) {
      return !is_loopback(one.host) && std::ranges::none_of(names, [&](auto name) {
        return exact ? one.name == name : one.name.starts_with(name);
      });
    });
  }
  for (const std::string_view name : names) {
    if (auto host = first_where([&](const Interface& one) { return one.name == name; }))
      return host;
    if (auto host =
            first_where([&](const Interface& one) { return !exact && one.name.starts_with(name); }))
      return host;
  }
  return std::nullopt;
}

}  // namespace

std::optional<HostAndPort> parse_host_and_port(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  const bool bracketed = text.starts_with('[');
  const bool has_port = colon != std::string_view::npos &&
                        (bracketed ? text[colon - 1] == ']' : text.find(':') == colon);
  HostAndPort where;
  if (has_port) {
    const char* end = text.data() + text.size();
    const auto [rest, error] = std::from_chars(text.data() + colon + 1, end, where.port);
    if (error != std::errc() || rest != end) return std::nullopt;
    text = text.substr(0, colon);
  }
  if (bracketed && !text.ends_with(']')) return std::nullopt;
  where.host = bracketed ? text.substr(1, text.size() - 2) : text;
  if (where.host.empty() || where.host.find_first_of("/ []") != std::string::npos)
    return std::nullopt;
  return where;
}

std::string tcp_address(const HostAndPort& where) {
  const bool is_v6 = where.host.find(':') != std::string::npos;
  return is_v6 ? fmt::format("tcp:[{}]:{}", where.host, where.port)
               : fmt::format("tcp:{}:{}", where.host, where.port);
}

std::optional<SocketAddress> to_socket_address(const HostAndPort& where) {
  const std::vector<SocketAddress> addresses = look_up(where, AI_NUMERICHOST);
  return addresses.empty() ? std::nullopt : std::optional(addresses.front());
}

HostAndPort from_socket_address(const SocketAddress& address) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{'0'};
  ::getnameinfo(address.get(), address.length, host.data(), host.size(), port.data(), port.size(),
                NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), static_cast<std::uint16_t>(std::stoi(port.data()))};
}

std::vector<std::string> resolve(const std::string& name) {
  std::vector<std::string> hosts;
  for (const SocketAddress& address : look_up({name}, 0))
    hosts.push_back(from_socket_address(address).host);
  return hosts;
}

bool is_loopback(const std::string& host) {
  return host.starts_with("127.") || host.starts_with("::ffff:127.") || host == "::1";
}

std::optional<std::string> route_to(const std::string& host) {
  const std::optional<SocketAddress> target = to_socket_address({host, 9});
  if (!target) return std::nullopt;
  const Descriptor socket(::socket(target->get()->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  SocketAddress own;
  if (!socket || ::connect(socket.get(), target->get(), target->length) != 0 ||
      ::getsockname(socket.get(), own.get(), &own.length) != 0) {
    return std::nullopt;
  }
  return from_socket_address(own).host;
}

std::string interface_address(const std::string& list) {
  const std::vector<Interface> interfaces = list_interfaces();
  if (const auto host = first_fitting(interfaces, without_spaces(list))) return *host;
  std::set<std::string> names;
  for (const Interface& one : interfaces) names.insert(one.name);
  throw Error(ErrorKind::invalid_argument,
              fmt::format("no interface that is up and has an address fits \"{}\"; there are: {}",
                          list, fmt::join(names, ", ")));
}

std::string local_address(const std::string& text) {
  std::vector<std::string> hosts;
  for (const Interface& one : list_interfaces()) hosts.push_back(one.host);
  const std::optional<SocketAddress> address = to_socket_address({text});
  std::string host = address ? from_socket_address(*address).host : "";
  if (is_loopback(host) || std::ranges::count(hosts, host) != 0) return host;
  throw Error(ErrorKind::invalid_argument,
              fmt::format("\"{}\" is not an IPv4 or IPv6 address of this host, which has: {}", text,
                          fmt::join(hosts, ", ")));
}

std::string default_address() {
  const std::vector<Interface> interfaces = list_interfaces();
  // Bridges for containers and virtual machines have the same address on every machine.
  const auto host = first_fitting(interfaces, "^docker,br-,virbr,cni,podman,lxc");
  return host ? *host : first_fitting(interfaces, "^").value_or("127.0.0.1");
}

}  // namespace plait
