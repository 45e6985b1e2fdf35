#pragma once

// Sums of rows, each times a weight, compiled for several instruction sets and chosen at run time.

#include <cstddef>
#include <span>

#include "plait/buffer.hpp"

namespace plait {

struct WeightedTerm {
  const std::byte* data = nullptr;
  double weight = 1;
};

/// For one type of floats. Its *sums* are fp32, or fp64 for fp64.
///
/// Each product is rounded to a sum, and they are added in the order given. An element's bits
/// depend on its terms alone, as in a `Move`. No terms give zeros. No pointer needs alignment.
struct WeightedSums {
  using Kernel = void (*)(std::span<const WeightedTerm> terms, std::size_t count,
                          std::byte* result);

  std::size_t sum_bytes = 0;
  /// From elements to sums.
  Kernel of_elements = nullptr;
  /// From sums to elements, rounded to nearest even.
  Kernel of_sums = nullptr;
};

WeightedSums weighted_sums(DataType type);

}  // namespace plait
