#include "components/topology_matcher/sockets.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "plait/error.hpp"

namespace plait {
namespace {

/// For all ranks together. These are assumptions, of the order of today's servers.
constexpr double between_sockets_gbs = 60;
constexpr double between_nodes_gbs = 200;
/// To price a divided server, the planner runs each algorithm for each of its ranks.
constexpr std::size_t most_divided_ranks = 1024;

/// Ranks, ascending, and the part of the server that each is in: -1 if it is in no single one.
using PartOfRank = std::map<int, int>;

/// False if there are not several parts to tell apart.
bool divide(Topology& topology, const PartOfRank& parts, double bandwidth_gbs) {
  std::map<int, int> sockets;
  for (const auto& [rank, part] : parts) sockets.try_emplace(part, sockets.size());
  if (sockets.size() == 1 || sockets.contains(-1)) return false;
  if (sockets.size() == parts.size() || parts.size() > most_divided_ranks) return true;
  if (topology.sockets.empty()) {
    topology.sockets.resize(topology.size());
    topology.socket_bandwidth_gbs = bandwidth_gbs;
  }
  topology.socket_bandwidth_gbs = std::min(topology.socket_bandwidth_gbs, bandwidth_gbs);
  for (const auto& [rank, part] : parts) topology.sockets[rank] = sockets[part];
  return true;
}

}  // namespace

void find_sockets(Topology& topology, capnp::List<schema::Whereabouts>::Reader ranks) {
  if (is_network(topology.links[0])) return;
  for (const Topology::SuperPod& pod : topology.super_pods) {
    for (const Topology::Server& server : pod) {
      PartOfRank packages;
      PartOfRank nodes;
      for (const int rank : server) {
        packages[rank] = ranks[rank].getPackage();
        nodes[rank] = ranks[rank].getNumaNode();
      }
      if (!divide(topology, packages, between_sockets_gbs))
        divide(topology, nodes, between_nodes_gbs);
    }
  }
}

void assume_sockets(Topology& topology, std::uint32_t sockets) {
  if (sockets <= 1) return;
  if (std::cmp_greater(topology.largest_server(), most_divided_ranks)) {
    throw Error(
        ErrorKind::invalid_argument,
        fmt::format("a server of {} ranks is too large to divide into sockets; the limit is {}",
                    topology.largest_server(), most_divided_ranks));
  }
  for (const Topology::SuperPod& pod : topology.super_pods) {
    for (const Topology::Server& server : pod) {
      PartOfRank parts;
      for (std::size_t place = 0; place < server.size(); ++place)
        parts[server[place]] =
            static_cast<int>(place * std::min<std::size_t>(sockets, server.size()) / server.size());
      divide(topology, parts, between_sockets_gbs);
    }
  }
}

}  // namespace plait
