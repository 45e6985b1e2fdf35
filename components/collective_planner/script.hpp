#pragma once

#include <cstdint>
#include <vector>

#include "components/collective_planner/recipe.hpp"

namespace plait {

/// One call of an algorithm on its `Stage`, for one slice, in the communicator's ranks.
struct Action {
  enum class Verb : std::uint8_t { copy_in, send, contribute, receive, accumulate };

  /// The same number on all ranks, though some numbers go unused.
  std::uint64_t step = 0;
  std::uint32_t slice = 0;
  int peer = 0;
  Verb verb = Verb::send;
  /// In the phase that finishes the reduction.
  bool on_top = false;

  [[nodiscard]] bool is_incoming() const { return verb >= Verb::receive; }
};

/// All that one rank does, in no particular order.
using Script = std::vector<Action>;

/// Runs the recipe's algorithms on each group that `rank` is in. For a flat recipe, `topology` is
/// the flattened one.
Script write_script(const Recipe& recipe, const Topology& topology, int rank, int root);

}  // namespace plait
