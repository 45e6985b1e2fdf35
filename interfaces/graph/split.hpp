#pragma once

// Splits that follow from the gradients' sizes alone. Each rises, and ends with the last gradient.

#include <cstdint>
#include <span>
#include <vector>

#include "plait/tuning.hpp"

namespace plait {

/// What PyTorch's DDP aims at.
inline constexpr std::uint64_t usual_bucket_bytes = std::uint64_t{25} << 20U;

std::vector<std::uint64_t> sizes_of(std::span<const Gradient> gradients);

/// Ends each bucket as soon as it holds `bucket_bytes`.
Split split_by_size(std::span<const std::uint64_t> bytes, std::uint64_t bucket_bytes);

/// Cuts nearest to each bucket's share of the bytes. Refuses shares that are not positive, or do
/// not add up to 100.
Split split_by_percentages(std::span<const std::uint64_t> bytes, std::span<const double> shares);

/// Adds the last gradient if it is missing. Refuses indices that do not rise, or name no gradient.
Split split_by_indices(std::size_t gradients, std::span<const int> indices);

/// Two buckets, cut nearest to 96.54 % of the bytes.
Split default_split(std::span<const std::uint64_t> bytes);

}  // namespace plait
