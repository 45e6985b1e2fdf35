#include "platform/net/own_address.hpp"

#include "plait/error.hpp"
#include "platform/net/addresses.hpp"
#include "platform/os/variables.hpp"

namespace plait {

OwnAddress guess_own_address(const std::string& root_host) {
  if (const auto interfaces = variable("PLAIT_SOCKET_IFNAME")) {
    try {
      return {interface_address(*interfaces), true};
    } catch (const Error& error) {
      throw Error(error.kind(), std::string("PLAIT_SOCKET_IFNAME: ") + error.what());
    }
  }
  const auto route =
      root_host.empty() || is_loopback(root_host) ? std::nullopt : route_to(root_host);
  return route ? OwnAddress{*route, true} : OwnAddress{default_address(), false};
}

}  // namespace plait
