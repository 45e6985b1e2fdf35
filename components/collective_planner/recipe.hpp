#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "interfaces/collective/algorithm.hpp"
#include "interfaces/collective/topology.hpp"

namespace plait {

/// Calls `note(level, members)` for each server, each super pod, and the whole.
template <class Note>
void for_each_group(const Topology& topology, Note note) {
  note(2, static_cast<int>(topology.super_pods.size()));
  for (const Topology::SuperPod& pod : topology.super_pods) {
    note(1, static_cast<int>(pod.size()));
    for (const Topology::Server& server : pod) note(0, static_cast<int>(server.size()));
  }
}

/// The most and the fewest members that a group of each level has.
struct Extents {
  explicit Extents(const Topology& topology);

  std::array<int, level_count> most{1, 1, 1};
  std::array<int, level_count> fewest{1, 1, 1};

  /// Those on which some group has more than one member, from the bottom.
  [[nodiscard]] std::vector<int> levels() const;
};

/// The socket of each of the server's ranks; empty if they are all on one.
std::vector<int> sockets_in(const Topology& topology, const Topology::Server& server);

/// The same for a largest server, which stands for all: one with several sockets, if there is one.
std::vector<int> sockets_in_largest_server(const Topology& topology);

/// The same ranks in the same order, as one level with the cost and the links of the highest.
Topology flatten(const Topology& topology);

/// One collective on the groups of one level.
struct Phase {
  int level;
  Collective collective;
  const Algorithm* algorithm;
};

/// How a collective is done: an algorithm for each level that has more than one member.
struct Recipe {
  /// An `even_form`, and not `barrier`.
  Collective collective = Collective::all_reduce;
  /// For the flattened topology.
  bool flat = false;
  std::array<const Algorithm*, level_count> algorithms{};

  /// Going up the levels, each phase leaves a rank with a smaller share; coming down, a larger one.
  [[nodiscard]] std::vector<Phase> phases() const;

  /// Whether `holds(const Algorithm*)` for some level's.
  template <class Condition>
  [[nodiscard]] bool uses(Condition holds) const {
    return std::ranges::any_of(algorithms, [&](const Algorithm* algorithm) {
      return algorithm != nullptr && std::invoke(holds, algorithm);
    });
  }

  /// Whether it is an all-to-all in which ranks pass on each other's blocks.
  [[nodiscard]] bool relays() const;

  /// The slices that each rank's or holder's share is cut into.
  [[nodiscard]] int ways() const;
  /// How many ways each level divides data that is one block.
  [[nodiscard]] std::array<int, level_count> cuts(const Extents& extents) const;
  [[nodiscard]] std::uint32_t slice_count(const Extents& extents, int ranks) const;

  /// In the syntax of the `ALGO` setting.
  [[nodiscard]] std::string name() const;
};

/// Has `algorithm` write `collective` on the stage.
void perform(const Algorithm& algorithm, Collective collective, Stage& stage);

}  // namespace plait
