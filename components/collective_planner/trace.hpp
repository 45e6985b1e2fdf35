#pragma once

#include <cstdint>
#include <functional>

#include "components/collective_planner/recipe.hpp"
#include "interfaces/collective/analysis/script.hpp"

namespace plait {

/// One member's place in a group.
struct GroupSeat {
  int size = 1;
  int me = 0;
  /// The member on the way to or from the collective's root, or -1.
  int root = -1;
};

/// One call of an algorithm on its `Stage`. The member and the block are below the group's size.
struct StageCall {
  std::uint32_t step;
  Verb verb;
  int member;
  Share share;
};

/// Runs the phase's algorithm for one member, and reports each call. A group of one member has
/// nothing to do, nor has one without the root in a phase that needs it.
void trace(const Phase& phase, const GroupSeat& seat,
           const std::function<void(const StageCall&)>& note);

}  // namespace plait
