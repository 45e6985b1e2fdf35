#include "components/collective_planner/relay.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace plait {
namespace {

/// The most ranks whose blocks go through one rank of a server of `devices`, once they have come to
/// the right one of `servers`.
std::uint64_t most_receivers(const Topology& topology, std::size_t devices, std::size_t servers) {
  std::vector<std::uint64_t> receivers(servers);
  for (const Topology::SuperPod& pod : topology.super_pods) {
    for (std::size_t server = 0; server < pod.size(); ++server)
      receivers[server % servers] += (pod[server].size() + devices - 1) / devices;
  }
  return std::ranges::max(receivers);
}

}  // namespace

RelayLoads relay_loads(const Topology& topology) {
  std::map<std::pair<std::size_t, std::size_t>, std::uint64_t> known;
  const auto receivers = [&](std::size_t devices, std::size_t servers) {
    const auto [entry, is_new] = known.try_emplace({devices, servers}, 0);
    if (is_new) entry->second = most_receivers(topology, devices, servers);
    return entry->second;
  };
  RelayLoads loads{};
  loads.front() = loads.back() = topology.size();
  for (const Topology::SuperPod& pod : topology.super_pods) {
    std::uint64_t pod_ranks = 0;
    for (const Topology::Server& server : pod) pod_ranks += server.size();
    for (const Topology::Server& server : pod) {
      loads[1] = std::max(loads[1], server.size() * receivers(server.size(), 1));
      loads[2] = std::max(loads[2], pod_ranks * receivers(server.size(), pod.size()));
    }
  }
  return loads;
}

Relay::Relay(const Topology& topology, int rank, int pod, int server)
    : rank_(rank), ranks_(topology.size()) {
  for (const int member : topology.super_pods[pod][server]) senders_[0].push_back({member});
  senders_[1] = topology.super_pods[pod];
  for (const Topology::SuperPod& member : topology.super_pods)
    senders_[2].push_back(Topology{.super_pods = {member}}.ranks());
}

std::uint32_t Relay::name_of(int sender, int receiver) {
  if (sender == rank_) return receiver;
  if (receiver == rank_) return sender;
  return names_.try_emplace(serial_of(sender, receiver), ranks_ + names_.size()).first->second;
}

}  // namespace plait
