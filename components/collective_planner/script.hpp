#pragma once

#include <cstdint>
#include <vector>

#include "components/collective_planner/trace.hpp"

namespace plait {

/// One call of an algorithm on its `Stage`, for one slice, in the communicator's ranks.
struct Action {
  /// Counts the steps in which this rank does something.
  std::uint32_t step = 0;
  std::uint32_t slice = 0;
  int peer = 0;
  Verb verb = Verb::send;
  std::uint8_t level = 0;
  /// In the phase that finishes the reduction.
  bool on_top = false;

  [[nodiscard]] bool is_incoming() const { return verb >= Verb::receive; }
  [[nodiscard]] bool is_outgoing() const { return verb != Verb::copy_in && !is_incoming(); }
};

/// All that one rank does, step by step. In a step, what goes out comes first, each in the order of
/// the slices.
using Script = std::vector<Action>;

/// Runs the recipe's algorithms on each group that `rank` is in. For a flat recipe, `topology` is
/// the flattened one.
Script write_script(const Recipe& recipe, const Topology& topology, int rank, int root);

}  // namespace plait
