#pragma once

#include <span>
#include <vector>

#include "components/graph_optimizer/split_search/bucket_cost.hpp"
#include "plait/tuning.hpp"

namespace plait {

/// The few splits that are worth timing, all different. The first is the default.
std::vector<Split> candidate_splits(std::span<const Gradient> gradients, const BucketCost& cost);

}  // namespace plait
