#pragma once

#include "apps/library/tuning/bucket_cost.hpp"
#include "interfaces/collective/topology.hpp"

namespace plait {

/// What the planner expects of fp32 all-reduces with the default settings, over each level's usual
/// link.
BucketCost predicted_cost(std::vector<Topology::SuperPod> super_pods);

}  // namespace plait
