#include "components/collective_planner/recipe.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <climits>
#include <numeric>
#include <optional>
#include <utility>

namespace plait {

Extents::Extents(const Topology& topology) : fewest{INT_MAX, INT_MAX, INT_MAX} {
  for_each_group(topology, [&](int level, int members) {
    most[level] = std::max(most[level], members);
    fewest[level] = std::min(fewest[level], members);
  });
}

std::vector<int> Extents::levels() const {
  std::vector<int> levels;
  for (int level = 0; level < static_cast<int>(level_count); ++level) {
    if (most[level] > 1) levels.push_back(level);
  }
  return levels;
}

std::vector<int> sockets_in(const Topology& topology, const Topology::Server& server) {
  const auto socket_of = [&](int rank) { return topology.socket_of(rank); };
  if (std::ranges::none_of(server, socket_of)) return {};
  std::vector<int> sockets(server.size());
  std::ranges::transform(server, sockets.begin(), socket_of);
  return sockets;
}

std::vector<int> sockets_in_largest_server(const Topology& topology) {
  const int largest = topology.largest_server();
  for (const Topology::SuperPod& pod : topology.super_pods) {
    for (const Topology::Server& server : pod) {
      if (std::vector<int> sockets = sockets_in(topology, server); std::ssize(sockets) == largest)
        return sockets;
    }
  }
  return {};
}

Topology flatten(const Topology& topology) {
  if (topology.server_count() == 1) return topology;
  Topology flat{.super_pods = {{{}}}, .costs = topology.costs, .crowded = topology.crowded};
  Topology::Server& all = flat.super_pods[0][0];
  for (const Topology::SuperPod& pod : topology.super_pods) {
    for (const Topology::Server& server : pod) all.insert(all.end(), server.begin(), server.end());
  }
  if (const std::vector<int> levels = Extents(topology).levels(); !levels.empty()) {
    flat.costs[0] = topology.costs[levels.back()];
    flat.links[0] = topology.links[levels.back()];
  }
  return flat;
}

std::vector<Phase> Recipe::phases() const {
  using enum Collective;
  std::optional<Collective> up;
  std::optional<Collective> down;
  if (reduces(collective)) up = reduce_scatter;
  if (collective == broadcast) up = scatter;
  if (collective == all_to_all) up = all_to_all;
  if (collective == all_reduce || collective == broadcast || collective == all_gather)
    down = all_gather;
  if (collective == reduce) down = gather;

  std::vector<int> levels;
  for (int level = 0; level < static_cast<int>(level_count); ++level) {
    if (algorithms[level] != nullptr) levels.push_back(level);
  }
  std::vector<Phase> phases;
  const auto add = [&](int level, std::optional<Collective> what) {
    if (what) phases.push_back({level, *what, algorithms[level]});
  };
  for (const int level : levels) add(level, level == levels.back() ? collective : up);
  for (std::size_t i = levels.size(); i > 1; --i) add(levels[i - 2], down);
  return phases;
}

bool Recipe::relays() const { return collective == Collective::all_to_all && phases().size() > 1; }

int Recipe::ways() const {
  int ways = 1;
  for (const Algorithm* algorithm : algorithms) {
    if (algorithm != nullptr) ways = std::lcm(ways, algorithm->ways());
  }
  return ways;
}

std::array<int, level_count> Recipe::cuts(const Extents& extents) const {
  std::array<int, level_count> cuts = extents.most;
  for (std::size_t level = level_count; level-- > 0;) {
    if (algorithms[level] == nullptr) continue;
    if (!algorithms[level]->cuts_data()) cuts[level] = 1;
    break;
  }
  return cuts;
}

std::uint32_t Recipe::slice_count(const Extents& extents, int ranks) const {
  const auto [devices, servers, pods] = cuts(extents);
  return ways() * (has_rank_blocks(collective) ? ranks : devices * servers * pods);
}

std::string Recipe::name() const {
  std::vector<std::string> levels;
  std::string_view only = "local";
  bool is_top = true;
  for (std::size_t level = level_count; level-- > 0;) {
    if (algorithms[level] == nullptr) continue;
    // The algorithms of a family differ only where the data is one block.
    const bool whole = std::exchange(is_top, false) && !has_rank_blocks(collective);
    only = whole ? algorithms[level]->name() : algorithms[level]->family();
    levels.insert(levels.begin(), fmt::format("level{}:{}", level, only));
  }
  if (flat) return fmt::format("flat:{}", only);
  return levels.size() > 1 ? fmt::to_string(fmt::join(levels, ";")) : std::string(only);
}

void perform(const Algorithm& algorithm, Collective collective, Stage& stage) {
  switch (even_form(collective)) {
    case Collective::reduce:
      algorithm.reduce(stage);
      break;
    case Collective::broadcast:
      algorithm.broadcast(stage);
      break;
    case Collective::reduce_scatter:
      algorithm.reduce_scatter(stage);
      break;
    case Collective::all_gather:
      algorithm.all_gather(stage);
      break;
    case Collective::gather:
      algorithm.gather(stage);
      break;
    case Collective::scatter:
      algorithm.scatter(stage);
      break;
    case Collective::all_to_all:
      algorithm.all_to_all(stage);
      break;
    default:
      algorithm.all_reduce(stage);
  }
}

}  // namespace plait
