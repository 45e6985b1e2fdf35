#include "components/topology_matcher/topology_matcher.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "bus/actor.hpp"
#include "components/topology_matcher/whereabouts.hpp"
#include "interfaces/encoding.hpp"

namespace plait {
namespace {

using Ranks = capnp::List<schema::Whereabouts>::Reader;

constexpr LevelCost shared_memory_cost{.latency_us = 0.15, .message_us = 0.03, .bandwidth_gbs = 10};
/// Where ranks take turns on the cores, a message waits for its receiver's next turn.
constexpr double crowded_latency_us = 5;

/// Servers in the order of their lowest ranks.
Topology::SuperPod group_by_host(Ranks ranks) {
  Topology::SuperPod servers;
  std::map<std::string, std::size_t> server_of_host;
  for (unsigned rank = 0; rank < ranks.size(); ++rank) {
    const auto [entry, is_new] = server_of_host.emplace(ranks[rank].getHost(), servers.size());
    if (is_new) servers.emplace_back();
    servers[entry->second].push_back(static_cast<int>(rank));
  }
  return servers;
}

bool is_crowded(Ranks ranks) {
  struct Load {
    std::size_t ranks = 0;
    std::set<std::uint32_t> cpus;
    double quota = 0;
  };
  std::map<std::string, Load> machines;
  std::map<std::string, Load> hosts;  // A quota belongs to a container.
  for (const auto rank : ranks) {
    Load& machine = machines[rank.getMachine()];
    ++machine.ranks;
    for (const std::uint32_t cpu : rank.getCpus()) machine.cpus.insert(cpu);
    Load& host = hosts[rank.getHost()];
    ++host.ranks;
    host.quota = std::max(host.quota, rank.getCpuQuota());
  }
  return std::ranges::any_of(
             machines,
             [](const auto& entry) { return entry.second.ranks > entry.second.cpus.size(); }) ||
         std::ranges::any_of(hosts, [](const auto& entry) {
           return entry.second.quota > 0 &&
                  static_cast<double>(entry.second.ranks) > entry.second.quota;
         });
}

Topology match(Ranks ranks) {
  if (ranks.size() == 0) throw Error(ErrorKind::invalid_argument, "a topology needs a rank");
  Topology topology{.super_pods = {group_by_host(ranks)}, .crowded = is_crowded(ranks)};
  topology.costs.fill(shared_memory_cost);
  if (topology.crowded) topology.costs[0].latency_us = crowded_latency_us;
  return topology;
}

}  // namespace

std::unique_ptr<Actor> make_topology_matcher(Context& context) {
  context.answer<schema::Locate>([](auto /*request*/, const Responder& responder) {
    responder.reply<schema::Locate::Reply>([](auto reply) { locate(reply.initWhereabouts()); });
  });
  context.answer<schema::Match>([](auto request, const Responder& responder) {
    const Topology topology = match(request.getRanks());
    responder.reply<schema::Match::Reply>(
        [&](auto reply) { encode(topology, reply.initTopology()); });
  });
  return std::make_unique<Actor>();
}

}  // namespace plait
