#pragma once

#include <string>
#include <vector>

#include "interfaces/schemas/topology_matcher.capnp.h"
#include "platform/os/hardware.hpp"

namespace plait {

/// Finds out where this process is. It asks only once about what cannot change.
class Locator {
 public:
  /// `socket_directory` is empty unless Unix sockets are files there.
  void locate(const std::string& socket_directory, schema::Whereabouts::Builder into);

 private:
  std::string machine_;  ///< Empty until the first call.
  std::vector<CpuPlace> places_;
};

}  // namespace plait
