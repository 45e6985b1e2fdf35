#pragma once

// IP addresses. A *host* here is a numeric IPv4 or IPv6 address, unless it says otherwise.

#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plait {

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;

  [[nodiscard]] sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
};

struct HostAndPort {
  std::string host;  ///< May be a name.
  std::uint16_t port = 0;
};

/// `HOST`, `HOST:PORT`, `[HOST]:PORT` or a bare IPv6 address. Nothing if it is none of these.
std::optional<HostAndPort> parse_host_and_port(std::string_view text);

/// The address of `Network` for it.
std::string tcp_address(const HostAndPort& where);
inline bool is_tcp(std::string_view address) { return address.starts_with("tcp:"); }

/// Nothing unless the host is numeric.
std::optional<SocketAddress> to_socket_address(const HostAndPort& where);
HostAndPort from_socket_address(const SocketAddress& address);

/// Asks the name service, which may block. Empty if the name is not known, perhaps not yet.
std::vector<std::string> resolve(const std::string& name);

bool is_loopback(const std::string& host);

/// The address from which this machine would send to `host`, if it has a route. Sends nothing.
std::optional<std::string> route_to(const std::string& host);

/// The address of the first interface that is up and fits a list such as `ib,eth` (prefixes),
/// `=eth1` (exact), `^docker,veth` or `^=eth0` (all but). Throws an error that lists the
/// interfaces.
std::string interface_address(const std::string& list);

/// `text` as a host. Throws an error that lists this machine's addresses, unless it is one of them.
std::string local_address(const std::string& text);

/// The best guess at how others reach this machine; loopback if it has nothing else.
std::string default_address();

}  // namespace plait
