#include "apps/library/tuning/candidates.hpp"

#include "apps/library/tuning/search.hpp"
#include "interfaces/graph/split.hpp"

namespace plait {

std::vector<std::uint64_t> sizes_of(std::span<const Gradient> gradients) {
  std::vector<std::uint64_t> bytes(gradients.size());
  std::ranges::transform(gradients, bytes.begin(), &Gradient::bytes);
  return bytes;
}

Split split_by_size(std::span<const std::uint64_t> bytes, std::uint64_t bucket_bytes) {
  Split split;
  std::uint64_t held = 0;
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    held += bytes[index];
    if (held < bucket_bytes) continue;
    split.push_back(static_cast<int>(index));
    held = 0;
  }
  return split_by_indices(bytes.size(), split);
}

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
