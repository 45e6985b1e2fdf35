#pragma once

// Buckets travel one at a time, in order. One starts when its last gradient is ready and the one
// before it has ended. The exposed time runs from the last gradient to the end of the last bucket.

#include <span>
#include <vector>

#include "components/graph_optimizer/split_search/bucket_cost.hpp"
#include "plait/tuning.hpp"

namespace plait {

/// Times count from the first gradient.
struct ScheduledBucket {
  int first;
  int last;
  std::uint64_t bytes;
  double ready_us;
  double start_us;
  double end_us;
};

/// `split` rises, and ends with the last gradient.
std::vector<ScheduledBucket> schedule_of(std::span<const Gradient> gradients, const Split& split,
                                         const BucketCost& cost);

/// The split with the least exposed time; of several, one with the fewest buckets. For a linear
/// cost, the work is at most quadratic in the number of gradients.
Split best_split(std::span<const Gradient> gradients, const BucketCost& cost);

}  // namespace plait
