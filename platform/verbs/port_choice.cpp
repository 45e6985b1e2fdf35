#include "platform/verbs/port_choice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <tuple>
#include <vector>

#include "plait/error.hpp"
#include "platform/os/variables.hpp"

namespace plait::verbs {
namespace {

constexpr const char* device_variable = "PLAIT_IB_DEVICE";
constexpr const char* port_variable = "PLAIT_IB_PORT";
constexpr const char* gid_variable = "PLAIT_IB_GID_INDEX";

bool is_ipv4(const Gid& gid) {
  constexpr std::array<std::uint8_t, 12> prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  return std::equal(prefix.begin(), prefix.end(), gid.begin());
}

bool is_link_local(const Gid& gid) {
  if (is_ipv4(gid)) return gid[12] == 169 && gid[13] == 254;
  return gid[0] == 0xfe && (gid[1] & 0xc0U) == 0x80;
}

auto merit_of(const PortAddress& address) {
  return std::tuple(address.active, address.fabric, !is_link_local(address.gid),
                    is_ipv4(address.gid));
}

template <class Value>
void narrow(std::vector<PortAddress>& addresses, Value PortAddress::*field,
            const std::optional<Value>& wanted, const char* variable_name) {
  if (!wanted) return;
  std::set<Value> choices;
  for (const PortAddress& address : addresses) choices.insert(address.*field);
  if (!choices.contains(*wanted)) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("{} is \"{}\"; the choices here are: {}", variable_name, *wanted,
                            fmt::join(choices, ", ")));
  }
  std::erase_if(addresses, [&](const PortAddress& address) { return address.*field != *wanted; });
}

}  // namespace

PortSettings PortSettings::from_environment() {
  return {.device = variable(device_variable),
          .port = whole_variable(port_variable, 1, 255),
          .gid_index = whole_variable(gid_variable, 0, 255)};
}

PortAddress choose_port(std::span<const PortAddress> addresses, const PortSettings& settings) {
  if (addresses.empty()) {
    throw Error(ErrorKind::system, "no RDMA device has an InfiniBand or RoCE port with an address");
  }
  std::vector<PortAddress> allowed(addresses.begin(), addresses.end());
  narrow(allowed, &PortAddress::device, settings.device, device_variable);
  narrow(allowed, &PortAddress::port, settings.port, port_variable);
  narrow(allowed, &PortAddress::gid_index, settings.gid_index, gid_variable);
  const PortAddress& best = *std::ranges::max_element(allowed, {}, merit_of);
  if (best.active) return best;
  const std::string state = fmt::format("port {} of {} is not active", best.port, best.device);
  if (std::ranges::none_of(addresses, &PortAddress::active)) {
    throw Error(ErrorKind::system, state + ", nor is any other RDMA port");
  }
  throw Error(ErrorKind::invalid_argument,
              fmt::format("{}, but another is; check {}, {} and {}", state, device_variable,
                          port_variable, gid_variable));
}

}  // namespace plait::verbs
