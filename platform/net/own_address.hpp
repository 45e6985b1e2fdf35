#pragma once

#include <string>

namespace plait {

struct OwnAddress {
  std::string host;
  /// Otherwise it is a guess, which the route to another rank's address improves on.
  bool is_certain;
};

/// The address at which other machines reach this one: that of the setting `IF_IP` or
/// `SOCKET_IFNAME`, or of the route to `root_host`. A host's name plays no part, as it often stands
/// for a loopback address.
OwnAddress guess_own_address(const std::string& root_host);

}  // namespace plait
