// The data is cut into *units*, and each has three coordinates: a device, a server and a super pod.
// Where the data has a block for each rank, a unit is that block, with that rank's position.
// Otherwise the units are all combinations, up to the largest group of each level.
//
// In a server of m ranks, the unit with device coordinate d is *held* by the rank at position d mod
// m; and in a super pod, likewise, by one of its servers. A group of level 1 is the holders of one
// device coordinate in a super pod's servers, and one of level 2 the holders of one device and
// server coordinate in all super pods. So a rank of a small server is in several groups, and runs
// them side by side. With equal servers this is the usual "same position in each server".

#include "components/collective_planner/script.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

namespace plait {
namespace {

using Coordinates = std::array<int, level_count>;
using Verb = Action::Verb;

struct Circle {
  std::vector<int> ranks;
  /// The units in each member's block.
  std::vector<std::vector<std::uint32_t>> blocks;
  int me = 0;
  /// The member on the way to or from the collective's root, or -1.
  int root = -1;
};

class ScriptStage final : public Stage {
 public:
  ScriptStage(const Circle& circle, const Recipe& recipe, const Phase& phase, Action first,
              Script& script)
      : circle_(circle),
        ways_(recipe.ways()),
        own_ways_(phase.algorithm->ways()),
        spares_root_(recipe.collective == Collective::broadcast),
        next_(first),
        script_(script) {}

  [[nodiscard]] int size() const override { return static_cast<int>(circle_.ranks.size()); }
  [[nodiscard]] int me() const override { return circle_.me; }
  [[nodiscard]] int root() const override { return circle_.root; }

  void send(int to, Share share) override {
    if (!spares_root_ || wrap(to) != root()) add(Verb::send, to, share);
  }
  void receive(int from, Share share) override {
    if (!spares_root_ || me() != root()) add(Verb::receive, from, share);
  }
  void contribute(int to, Share share) override { add(Verb::contribute, to, share); }
  void accumulate(int from, Share share) override { add(Verb::accumulate, from, share); }
  void copy_in(Share share) override { add(Verb::copy_in, me(), share); }
  void next_step() override { ++next_.step; }

 private:
  [[nodiscard]] int wrap(int member) const { return (member % size() + size()) % size(); }

  void add(Verb verb, int member, Share share) {
    next_.verb = verb;
    next_.peer = circle_.ranks[wrap(member)];
    for (const std::uint32_t unit : circle_.blocks[wrap(share.block)]) {
      for (int way = 0; way < ways_; ++way) {
        next_.slice = (unit * ways_) + way;
        if (share.way == Share::all_ways || share.way == way % own_ways_) script_.push_back(next_);
      }
    }
  }

  const Circle& circle_;
  int ways_;
  int own_ways_;
  bool spares_root_;
  Action next_;
  Script& script_;
};

std::vector<Coordinates> locate_ranks(const Topology& topology) {
  std::vector<Coordinates> positions(topology.size());
  for (int p = 0; std::cmp_less(p, topology.super_pods.size()); ++p) {
    const Topology::SuperPod& pod = topology.super_pods[p];
    for (int s = 0; std::cmp_less(s, pod.size()); ++s) {
      for (int d = 0; std::cmp_less(d, pod[s].size()); ++d) positions.at(pod[s][d]) = {d, s, p};
    }
  }
  return positions;
}

std::vector<Coordinates> all_combinations(const Coordinates& cuts) {
  std::vector<Coordinates> units;
  for (int d = 0; d < cuts[0]; ++d) {
    for (int s = 0; s < cuts[1]; ++s) {
      for (int p = 0; p < cuts[2]; ++p) units.push_back({d, s, p});
    }
  }
  return units;
}

int holder_of(const Topology& topology, const Coordinates& unit) {
  const Topology::SuperPod& pod = topology.super_pods[unit[2]];
  const Topology::Server& server = pod[unit[1] % pod.size()];
  return server[unit[0] % server.size()];
}

/// The groups of one level that the rank at `own` is in.
std::vector<Circle> circles_of(const Topology& topology, int level,
                               const std::vector<Coordinates>& units, const Coordinates& own,
                               const Coordinates& root) {
  const Topology::SuperPod& pod = topology.super_pods[own[2]];
  const Coordinates sizes{static_cast<int>(pod[own[1]].size()), static_cast<int>(pod.size()),
                          static_cast<int>(topology.super_pods.size())};
  const bool has_root = std::equal(own.begin() + level + 1, own.end(), root.begin() + level + 1);
  std::map<Coordinates, Circle> circles;
  for (std::uint32_t unit = 0; unit < units.size(); ++unit) {
    // Below the level, the unit's own coordinates count; from there on, this rank's.
    Coordinates key = own;
    bool held = true;
    for (int lower = 0; lower < level; ++lower) {
      key[lower] = units[unit][lower];
      held = held && key[lower] % sizes[lower] == own[lower];
    }
    if (!held) continue;
    const auto [entry, is_new] = circles.try_emplace(key);
    Circle& circle = entry->second;
    if (is_new) {
      for (key[level] = 0; key[level] < sizes[level]; ++key[level])
        circle.ranks.push_back(holder_of(topology, key));
      circle.blocks.resize(sizes[level]);
      circle.me = own[level];
      circle.root = has_root ? root[level] : -1;
    }
    circle.blocks[units[unit][level] % sizes[level]].push_back(unit);
  }
  std::vector<Circle> list;
  list.reserve(circles.size());
  for (auto& [key, circle] : circles) list.push_back(std::move(circle));
  return list;
}

}  // namespace

Script write_script(const Recipe& recipe, const Topology& topology, int rank, int root) {
  const std::vector<Coordinates> positions = locate_ranks(topology);
  const std::vector<Coordinates> units = has_rank_blocks(recipe.collective)
                                             ? positions
                                             : all_combinations(recipe.cuts(Extents(topology)));
  const std::vector<Phase> phases = recipe.phases();
  const int top = phases.empty() ? 0 : std::ranges::max(phases, {}, &Phase::level).level;
  Script script;
  std::uint64_t first_step = 0;
  for (const Phase& phase : phases) {
    for (const Circle& circle :
         circles_of(topology, phase.level, units, positions.at(rank), positions.at(root))) {
      if (circle.ranks.size() == 1 || (has_root(phase.collective) && circle.root < 0)) continue;
      ScriptStage stage(circle, recipe, phase, {.step = first_step, .on_top = phase.level == top},
                        script);
      perform(*phase.algorithm, phase.collective, stage);
    }
    first_step += std::uint64_t{1} << 32U;
  }
  return script;
}

}  // namespace plait
