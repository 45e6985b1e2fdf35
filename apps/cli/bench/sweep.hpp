#pragma once

// One rank's part of `plait bench`.

#include <cstddef>
#include <optional>
#include <vector>

#include "apps/cli/bench/bench.hpp"
#include "apps/cli/measure/plait_group.hpp"

namespace plait {

/// With `--compare`, or if the algorithm is a plugin's.
bool compares_with_automatic(const BenchOptions& options);

/// Measures each size, out of place and in place, and returns the number of wrong elements. Rank 0
/// prints the report.
std::size_t sweep(const BenchOptions& options, const Workload& workload,
                  const std::vector<std::size_t>& sizes, PlaitGroup group,
                  std::optional<PlaitGroup> automatic, const Arena& arena);

}  // namespace plait
