#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "interfaces/collective/topology.hpp"
#include "interfaces/host/clock.hpp"
#include "plait/communicator.hpp"

namespace plait {

class Registry;

/// `OP_RETRY_ENABLE`, as in `L0:0, L1:1, L2:1`. Throws an error that names `origin`.
unsigned parse_retry_levels(const std::string& text, const std::string& origin);

/// `CommunicatorOptions`, filled in from the environment and the defaults.
struct Settings {
  /// Throws an error that names the option or variable with the bad value.
  Settings(const CommunicatorOptions& options, const Registry& parts);

  /// Equal on two ranks if they can work together.
  [[nodiscard]] std::string agreed_part() const;
  [[nodiscard]] std::string agreed_layout() const;

  std::string name;
  Milliseconds timeout;
  Milliseconds connect_timeout;
  std::string algorithm;
  /// The planner checks the algorithms; this is what its complaint is about.
  std::string algorithm_origin;
  std::string transport;
  /// One that was added, if the setting names it. `transport` is then what it is like.
  std::string link;
  /// The algorithms and links that have been replaced, which every rank must have done alike.
  std::vector<std::string> replaced;
  std::size_t buffer_bytes;
  bool strict;
  Milliseconds heartbeat_timeout;
  /// Bit n is for level n.
  unsigned retry_levels;
  bool encrypts;
  int rdma_traffic_class;
  int rdma_service_level;
  std::string secret;
  /// A shape or a path, and where it was set.
  std::string topology;
  std::string topology_origin;

  // These come from elsewhere than the options.
  /// What `topology` says. Empty if ranks that share a host form a server.
  std::vector<Topology::SuperPod> layout;
  /// The address by which this rank reached the root, if that was over TCP.
  std::string root_host;
  /// The ranks are known to outnumber their cores, as part of a larger group.
  bool crowded = false;
};

}  // namespace plait
