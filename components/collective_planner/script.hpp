#pragma once

#include "components/collective_planner/trace.hpp"

namespace plait {

/// Runs the recipe's algorithms on each group that `rank` is in. For a flat recipe, `topology` is
/// the flattened one. In a step, what goes out comes first, each in an order that all ranks share.
Script write_script(const Recipe& recipe, const Topology& topology, int rank, int root);

}  // namespace plait
