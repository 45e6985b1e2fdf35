#pragma once

#include "apps/cli/command_actors.hpp"
#include "apps/library/tuning/split_problem.hpp"
#include "interfaces/collective/topology.hpp"

namespace plait {

/// What the planner expects of fp32 all-reduces with the default settings, over each level's usual
/// link.
BucketTimes predicted_cost(CommandActors& host, const std::vector<Topology::SuperPod>& layout);

}  // namespace plait
