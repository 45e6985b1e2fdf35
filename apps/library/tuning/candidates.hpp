#pragma once

#include <span>
#include <vector>

#include "apps/library/tuning/bucket_cost.hpp"
#include "plait/tuning.hpp"

namespace plait {

/// What PyTorch's DDP aims at.
inline constexpr std::uint64_t usual_bucket_bytes = std::uint64_t{25} << 20U;

std::vector<std::uint64_t> sizes_of(std::span<const Gradient> gradients);

/// Ends each bucket as soon as it holds `bucket_bytes`.
Split split_by_size(std::span<const std::uint64_t> bytes, std::uint64_t bucket_bytes);

/// The few splits that are worth timing, all different. The first is the default.
std::vector<Split> candidate_splits(std::span<const Gradient> gradients, const BucketCost& cost);

}  // namespace plait
