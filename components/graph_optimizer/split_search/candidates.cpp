#include "components/graph_optimizer/split_search/candidates.hpp"

#include "components/graph_optimizer/split_search/search.hpp"
#include "interfaces/graph/split.hpp"

namespace plait {

std::vector<Split> candidate_splits(std::span<const Gradient> gradients, const BucketCost& cost) {
  constexpr double waking_us = 100;
  constexpr std::uint64_t cached_bytes = std::uint64_t{1} << 20U;
  const std::vector<std::uint64_t> bytes = sizes_of(gradients);
  std::vector<Split> candidates;
  for (const Split& split : {
           default_split(bytes),
           best_split(gradients, cost),
           // A bucket has to wake a thread, which then shares a core with the backward pass.
           best_split(gradients, cost.slowed(2, waking_us)),
           // Overlap gains nothing, so what counts is few calls, or data that is still in a cache.
           split_by_indices(bytes.size(), {}),
           split_by_size(bytes, cached_bytes),
           split_by_size(bytes, usual_bucket_bytes),
       }) {
    if (std::ranges::find(candidates, split) == candidates.end()) candidates.push_back(split);
  }
  return candidates;
}

}  // namespace plait
