#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace plait::verbs {

/// A port's global address. On RoCE it is an IPv6 address, or an IPv4 address mapped into one.
using Gid = std::array<std::uint8_t, 16>;

/// From worst to best.
enum class Fabric : std::uint8_t { roce_v1, roce_v2, infiniband };

/// One way onto a network: a device, one of its ports, and one of that port's GIDs.
struct PortAddress {
  std::string device;
  int port = 1;
  int gid_index = 0;
  Gid gid{};
  Fabric fabric = Fabric::infiniband;
  bool active = true;
};

struct PortSettings {
  /// From PLAIT_IB_DEVICE, PLAIT_IB_PORT and PLAIT_IB_GID_INDEX.
  static PortSettings from_environment();

  std::optional<std::string> device;
  std::optional<int> port;
  std::optional<int> gid_index;
};

/// The best active address that the settings allow; of equals, the first. Throws if there is none.
PortAddress choose_port(std::span<const PortAddress> addresses, const PortSettings& settings);

}  // namespace plait::verbs
