#include "components/dispatcher/experts/relays.hpp"

#include <algorithm>
#include <set>

namespace plait::experts {

Relays::Relays(const Topology& topology, int own_rank, bool as_one_server)
    : rank(own_rank), seats(topology.size()) {
  std::vector<Topology::Server> servers;
  for (const Topology::SuperPod& pod : topology.super_pods)
    servers.insert(servers.end(), pod.begin(), pod.end());
  if (as_one_server) servers = {topology.ranks()};
  for (std::size_t server = 0; server < servers.size(); ++server) {
    std::ranges::sort(servers[server]);
    for (std::size_t place = 0; const int member : servers[server])
      seats[member] = {server, place++};
  }
  own = seats[rank];
  for (const int member : servers[own.server]) {
    if (member != rank) neighbours.push_back({seats[member].place, member});
  }
  for (std::size_t server = 0; server < servers.size(); ++server) {
    if (server == own.server) continue;
    const Topology::Server& members = servers[server];
    relays.push_back({server, members[own.place % members.size()]});
    for (std::size_t place = own.place; place < members.size(); place += place_count())
      clients.push_back({clients.size(), members[place]});
  }
}

std::vector<int> Relays::peers() const {
  std::set<int> all;
  for (const std::vector<Peer>* some : {&neighbours, &relays, &clients}) {
    for (const Peer& peer : *some) all.insert(peer.rank);
  }
  return {all.begin(), all.end()};
}

}  // namespace plait::experts
