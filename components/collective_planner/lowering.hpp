#pragma once

#include <cstdint>

#include "components/collective_planner/script.hpp"
#include "interfaces/collective/plan.hpp"

namespace plait {

/// The call that a script belongs to, as one rank makes it.
struct Role {
  Collective collective;  ///< An `even_form`, and not `barrier`.
  int rank;
  int root;
  bool in_place;
  std::uint32_t slice_count;
  std::uint32_t parts;
  /// As `Recipe::relays`.
  bool relays = false;
};

/// Turns what the algorithms said into tasks: it decides where each value lives, merges a step's
/// traffic on a slice into one task, forwards results in the pass that makes them, and derives the
/// dependencies. The plan still lacks its name and its segment size.
Plan lower(const Script& script, const Role& role);

}  // namespace plait
