#include "platform/net/own_address.hpp"

#include "plait/error.hpp"
#include "platform/net/addresses.hpp"
#include "platform/os/variables.hpp"

namespace plait {
namespace {

/// The first of these that is set decides.
std::optional<std::string> address_from_variables() {
  for (const std::string name :
       {"PLAIT_IF_IP", "PLAIT_SOCKET_IFNAME", "HCCL_IF_IP", "HCCL_SOCKET_IFNAME"}) {
    const std::optional<std::string> value = variable(name);
    if (!value) continue;
    try {
      return name.ends_with("_IP") ? local_address(*value) : interface_address(*value);
    } catch (const Error& error) {
      throw Error(error.kind(), name + ": " + error.what());
    }
  }
  return std::nullopt;
}

}  // namespace

OwnAddress guess_own_address(const std::string& root_host) {
  if (const auto chosen = address_from_variables()) return {*chosen, true};
  const auto route =
      root_host.empty() || is_loopback(root_host) ? std::nullopt : route_to(root_host);
  return route ? OwnAddress{*route, true} : OwnAddress{default_address(), false};
}

}  // namespace plait
