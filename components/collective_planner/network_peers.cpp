#include "components/collective_planner/network_peers.hpp"

#include <algorithm>
#include <vector>

#include "components/collective_planner/trace.hpp"

namespace plait {

NetworkPeers::NetworkPeers(const Topology& topology) : ranks_(topology.size()), extents_(topology) {
  for_each_group(topology, [&](int level, int members) {
    const LinkKind kind = topology.links[level];
    if (kind == LinkKind::tcp || kind == LinkKind::verbs) group_sizes_[level].insert(members);
  });
}

int NetworkPeers::most_in(const Recipe& recipe) {
  std::int64_t peers = 0;
  std::int64_t groups = 1;  // A rank of a small server or super pod stands in for several.
  for (int level = 0; level < static_cast<int>(level_count); ++level) {
    if (recipe.algorithms[level] != nullptr) peers += groups * most_in_a_group(recipe, level);
    groups *= (extents_.most[level] + extents_.fewest[level] - 1) / extents_.fewest[level];
  }
  return static_cast<int>(std::min<std::int64_t>(peers, ranks_ - 1));
}

int NetworkPeers::most_in_a_group(const Recipe& recipe, int level) {
  const auto [entry, is_new] = known_.try_emplace({level, recipe.algorithms[level]}, 0);
  int& most = entry->second;
  if (!is_new) return most;
  for (const int size : group_sizes_[level]) {
    // The root, its neighbour and the last member stand for all roles.
    for (const int me : {0, 1 % size, size - 1}) {
      if (most >= size - 1) break;
      std::vector<char> is_peer(size);
      for (const Phase& phase : recipe.phases()) {
        if (phase.level != level) continue;
        trace(phase, {size, me, 0}, [&](const StageCall& call) { is_peer[call.member] = 1; });
      }
      is_peer[me] = 0;
      most = std::max(most, static_cast<int>(std::ranges::count(is_peer, 1)));
    }
  }
  return most;
}

}  // namespace plait
