#include "interfaces/collective/topology.hpp"

#include <algorithm>

namespace plait {

std::vector<int> Topology::ranks() const {
  std::vector<int> all;
  for (const SuperPod& pod : super_pods) {
    for (const Server& server : pod) all.insert(all.end(), server.begin(), server.end());
  }
  return all;
}

int Topology::size() const {
  std::size_t ranks = 0;
  for (const SuperPod& pod : super_pods) {
    for (const Server& server : pod) ranks += server.size();
  }
  return static_cast<int>(ranks);
}

int Topology::server_count() const {
  std::size_t servers = 0;
  for (const SuperPod& pod : super_pods) servers += pod.size();
  return static_cast<int>(servers);
}

int Topology::largest_server() const {
  std::size_t largest = 0;
  for (const SuperPod& pod : super_pods) {
    for (const Server& server : pod) largest = std::max(largest, server.size());
  }
  return static_cast<int>(largest);
}

int Topology::socket_count() const { return sockets.empty() ? 1 : std::ranges::max(sockets) + 1; }

}  // namespace plait
