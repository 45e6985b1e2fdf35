#include "components/topology_matcher/matching.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "components/topology_matcher/layout.hpp"
#include "components/topology_matcher/sockets.hpp"
#include "interfaces/collective/encoding.hpp"

namespace plait {
namespace {

using Ranks = capnp::List<schema::Whereabouts>::Reader;

/// Where ranks take turns on the cores, a message waits for its receiver's next turn.
constexpr double crowded_latency_us = 5;
/// Over loopback there is no wire, and nearly all the time is in the system calls.
constexpr double loopback_latency_us = 1;

[[noreturn]] void refuse(const std::string& message) {
  throw Error(ErrorKind::invalid_argument, message);
}

/// Makes neighbours of the ranks that share a package, within it a node, and within that a cache.
/// Each such group stands where its lowest rank would, so a ring that is good already stays.
void order_ring(Topology::Server& server, Ranks ranks) {
  std::map<std::vector<int>, int> lowest_rank_at;
  std::vector<std::vector<int>> keys;
  for (const int rank : server) {
    const auto where = ranks[rank];
    std::vector<int> place;
    std::vector<int>& key = keys.emplace_back();
    for (const int part : {where.getPackage(), where.getNumaNode(), where.getLastCache()}) {
      place.push_back(part);
      key.push_back(lowest_rank_at.emplace(place, rank).first->second);
    }
    key.push_back(rank);
  }
  std::ranges::sort(keys);
  std::ranges::transform(keys, server.begin(), [](const auto& key) { return key.back(); });
}

/// Servers in the order of their lowest ranks.
Topology::SuperPod group_by_host(Ranks ranks) {
  Topology::SuperPod servers;
  std::map<std::string, std::size_t> server_of_host;
  for (unsigned rank = 0; rank < ranks.size(); ++rank) {
    const auto [entry, is_new] = server_of_host.emplace(ranks[rank].getHost(), servers.size());
    if (is_new) servers.emplace_back();
    servers[entry->second].push_back(static_cast<int>(rank));
  }
  for (Topology::Server& server : servers) order_ring(server, ranks);
  return servers;
}

bool is_crowded(Ranks ranks) {
  struct Load {
    std::size_t ranks = 0;
    std::set<std::uint32_t> cpus;
    double quota = 0;
  };
  std::map<std::string, Load> machines;
  std::map<std::string, Load> containers;
  for (const auto rank : ranks) {
    Load& machine = machines[rank.getMachine()];
    ++machine.ranks;
    for (const std::uint32_t cpu : rank.getCpus()) machine.cpus.insert(cpu);
    Load& container = containers[rank.hasContainer() ? rank.getContainer() : rank.getHost()];
    ++container.ranks;
    container.quota = std::max(container.quota, rank.getCpuQuota());
  }
  return std::ranges::any_of(
             machines,
             [](const auto& entry) { return entry.second.ranks > entry.second.cpus.size(); }) ||
         std::ranges::any_of(containers, [](const auto& entry) {
           return entry.second.quota > 0 &&
                  static_cast<double>(entry.second.ranks) > entry.second.quota;
         });
}

void check_layout(const Topology& topology, int ranks) {
  if (topology.size() != ranks) {
    refuse(fmt::format("the shape or rank table has {} ranks, but the communicator has {}",
                       topology.size(), ranks));
  }
  std::vector<bool> seen(ranks);
  for (const Topology::SuperPod& pod : topology.super_pods) {
    if (pod.empty()) refuse("the layout has a super pod with no server");
    for (const Topology::Server& server : pod) {
      if (server.empty()) refuse("the layout has a server with no rank");
      for (const int rank : server) {
        if (rank < 0 || rank >= ranks || seen[rank]) {
          refuse(fmt::format("the layout must have ranks 0 to {} once each, but has a surplus {}",
                             ranks - 1, rank));
        }
        seen[rank] = true;
      }
    }
  }
}

bool share_host(Ranks ranks, unsigned one, unsigned other) {
  return ranks[one].getHost() == ranks[other].getHost();
}

/// A layout may call ranks a server that are not on one host.
bool servers_are_hosts(const Topology& topology, Ranks ranks) {
  for (const Topology::SuperPod& pod : topology.super_pods) {
    for (const Topology::Server& server : pod) {
      const auto with_first = [&](int rank) { return share_host(ranks, server.front(), rank); };
      if (!std::ranges::all_of(server, with_first)) return false;
    }
  }
  return true;
}

std::array<LinkKind, level_count> choose_links(const Topology& topology,
                                               schema::Match::Reader request) {
  const auto everywhere = [](LinkKind kind) { return std::array{kind, kind, kind}; };
  const std::string transport = request.getTransport();
  const Ranks ranks = request.getRanks();
  if (transport == "tcp") return everywhere(LinkKind::tcp);
  if (transport == "verbs") return everywhere(LinkKind::verbs);
  if (transport == "shm") {
    for (unsigned rank = 1; rank < ranks.size(); ++rank) {
      if (share_host(ranks, 0, rank)) continue;
      refuse(fmt::format(
          "the transport is shm, but ranks 0 and {} are on different hosts; use auto, or give "
          "containers of one machine a shared PLAIT_SOCKET_DIR",
          rank));
    }
    return everywhere(LinkKind::shared_memory);
  }
  if (!transport.empty() && transport != "auto") {
    refuse(fmt::format("the transport \"{}\" is not one of auto, shm, tcp, verbs", transport));
  }
  auto links = everywhere(request.getAllHaveRdma() ? LinkKind::verbs : LinkKind::tcp);
  if (servers_are_hosts(topology, ranks)) links[0] = LinkKind::shared_memory;
  return links;
}

}  // namespace

Topology match(schema::Match::Reader request) {
  const Ranks ranks = request.getRanks();
  if (ranks.size() == 0) refuse("a topology needs a rank");
  Topology topology{.super_pods = decode(request.getLayout().getSuperPods()),
                    .crowded = is_crowded(ranks)};
  if (topology.super_pods.empty()) {
    topology.super_pods = {group_by_host(ranks)};
  } else {
    check_layout(topology, static_cast<int>(ranks.size()));
  }
  topology.links = choose_links(topology, request);
  find_sockets(topology, ranks);
  bool on_one_machine = true;
  for (const auto rank : ranks)
    on_one_machine = on_one_machine && rank.getMachine() == ranks[0].getMachine();
  for (std::size_t level = 0; level < level_count; ++level) {
    LevelCost& cost = topology.costs[level];
    cost = default_cost(topology.links[level]);
    if (topology.links[level] == LinkKind::tcp && on_one_machine)
      cost.latency_us = loopback_latency_us;
    if (topology.crowded) {
      cost.latency_us = std::max(cost.latency_us, crowded_latency_us);
      cost.message_us *= 2;  // It also waits while the core sends another rank's.
    }
  }
  return topology;
}

}  // namespace plait
