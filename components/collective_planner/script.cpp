// The data is cut into *units*, and each has three coordinates: a device, a server and a super pod.
// Where the data has a block for each rank, a unit is that block, with that rank's position.
// Otherwise the units are all combinations, up to the largest group of each level.
//
// In a server of m ranks, the unit with device coordinate d is *held* by the rank at position d mod
// m; and in a super pod, likewise, by one of its servers. A group of level 1 is the holders of one
// device coordinate in a super pod's servers, and one of level 2 the holders of one device and
// server coordinate in all super pods. So a rank of a small server is in several groups, and runs
// them side by side. With equal servers this is the usual "same position in each server".
//
// In an all-to-all, a unit is all that is bound for one rank: a block from each of several senders.

#include "components/collective_planner/script.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "components/collective_planner/relay.hpp"
#include "components/collective_planner/timetable.hpp"

namespace plait {
namespace {

using Seats = std::array<GroupSeat, level_count>;

/// A group.
struct Circle {
  std::vector<int> ranks;
  /// The units in each member's block.
  std::vector<std::vector<std::uint32_t>> blocks;
};

struct TimedAction {
  Moment moment;
  /// Both ends of a link order a step's frames by this.
  std::uint64_t serial;
  Action action;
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

/// A rank has the same seat in all its groups of one level.
Seats seats_of(const Topology& topology, const Coordinates& own, const Coordinates& root) {
  const Topology::SuperPod& pod = topology.super_pods[own[2]];
  const std::array sizes{pod[own[1]].size(), pod.size(), topology.super_pods.size()};
  Seats seats;
  bool has_root = true;
  for (std::size_t level = level_count; level-- > 0;) {
    seats[level] = {static_cast<int>(sizes[level]), own[level], has_root ? root[level] : -1};
    has_root = has_root && own[level] == root[level];
  }
  return seats;
}

/// The groups of one level that a rank is in.
std::map<Coordinates, Circle> circles_of(const Topology& topology, int level,
                                         const std::vector<Coordinates>& units,
                                         const Seats& seats) {
  const int size = seats[level].size;
  std::map<Coordinates, Circle> circles;
  for (std::uint32_t unit = 0; unit < units.size(); ++unit) {
    // Below the level, the unit's own coordinates count; from there on, this rank's.
    Coordinates key{seats[0].me, seats[1].me, seats[2].me};
    bool held = true;
    for (int lower = 0; lower < level; ++lower) {
      key[lower] = units[unit][lower];
      held = held && key[lower] % seats[lower].size == seats[lower].me;
    }
    if (!held) continue;
    const auto [entry, is_new] = circles.try_emplace(key);
    Circle& circle = entry->second;
    if (is_new) {
      for (key[level] = 0; key[level] < size; ++key[level])
        circle.ranks.push_back(holder_of(topology, key));
      circle.blocks.resize(size);
    }
    circle.blocks[units[unit][level] % size].push_back(unit);
  }
  return circles;
}

/// In a broadcast, the member that the data came through has it all.
bool returns_to_root(const StageCall& call, const GroupSeat& seat) {
  return (call.verb == Verb::send && call.member == seat.root) ||
         (call.verb == Verb::receive && seat.me == seat.root);
}

Script put_in_order(std::vector<TimedAction> actions) {
  std::ranges::sort(actions, [](const TimedAction& a, const TimedAction& b) {
    for (std::size_t digit = 0; digit < level_count; ++digit) {
      if (a.moment[digit] != b.moment[digit]) return a.moment[digit] < b.moment[digit];
    }
    const auto key = [](const TimedAction& one) {
      return std::tuple(one.action.is_incoming(), one.serial, one.action.verb, one.action.peer);
    };
    return key(a) < key(b);
  });
  Script script;
  script.reserve(actions.size());
  std::uint32_t step = 0;
  for (std::size_t i = 0; i < actions.size(); ++i) {
    if (i > 0 && actions[i].moment != actions[i - 1].moment) ++step;
    script.emplace_back(actions[i].action).step = step;
  }
  return script;
}

}  // namespace

Script write_script(const Recipe& recipe, const Topology& topology, int rank, int root) {
  const std::vector<Coordinates> positions = locate_ranks(topology);
  const std::vector<Coordinates> units = has_rank_blocks(recipe.collective)
                                             ? positions
                                             : all_combinations(recipe.cuts(Extents(topology)));
  const Coordinates& own = positions.at(rank);
  const std::vector<int> sockets = sockets_in(topology, topology.super_pods[own[2]][own[1]]);
  Seats seats = seats_of(topology, own, positions.at(root));
  seats[0].sockets = sockets;
  std::optional<Relay> relay;
  if (recipe.collective == Collective::all_to_all) relay.emplace(topology, rank, own[2], own[1]);
  const std::vector<Phase> phases = recipe.phases();
  const Timetable timetable(phases, seats);
  const int ways = recipe.ways();
  std::vector<TimedAction> actions;
  actions.reserve(std::size_t{5} * ways *
                  units.size());  // A copy, and both directions up and down.
  for (std::size_t index = 0; index < phases.size(); ++index) {
    const Phase& phase = phases[index];
    const GroupSeat& seat = seats[phase.level];
    const int own_ways = phase.algorithm->ways();
    const auto add = [&](const StageCall& call, int peer, std::uint32_t unit, std::uint32_t name,
                         std::uint64_t serial) {
      for (int way = 0; way < ways; ++way) {
        if (call.share.way != Share::all_ways && call.share.way != way % own_ways) continue;
        actions.push_back({timetable.moment_of(index, call.step, units[unit]),
                           (serial * ways) + way,
                           {.slice = (name * ways) + way,
                            .peer = peer,
                            .verb = call.verb,
                            .level = static_cast<std::uint8_t>(phase.level),
                            .on_top = timetable.is_top(index)}});
      }
    };
    const auto add_relayed = [&](const StageCall& call, const Circle& circle) {
      const int from = call.is_incoming() ? call.share.block : seat.me;
      const int to = call.is_incoming() ? seat.me : call.share.block;
      for (const int sender : relay->senders(phase.level, from)) {
        for (const std::uint32_t unit : circle.blocks[to]) {
          const auto receiver = static_cast<int>(unit);
          add(call, circle.ranks[call.member], unit, relay->name_of(sender, receiver),
              relay->serial_of(sender, receiver));
        }
      }
    };
    for (const auto& entry : circles_of(topology, phase.level, units, seats)) {
      const Circle& circle = entry.second;
      trace(phase, seat, [&](const StageCall& call) {
        if (recipe.collective == Collective::broadcast && returns_to_root(call, seat)) return;
        if (relay) return add_relayed(call, circle);
        for (const std::uint32_t unit : circle.blocks[call.share.block])
          add(call, circle.ranks[call.member], unit, unit, unit);
      });
    }
  }
  return put_in_order(std::move(actions));
}

}  // namespace plait
