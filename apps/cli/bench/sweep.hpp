#pragma once

// One rank's part of `plait bench`.

#include <cstddef>
#include <optional>
#include <vector>

#include "apps/cli/bench/bench.hpp"
#include "apps/cli/bench/benched_calls.hpp"
#include "plait/plait.hpp"

namespace plait {

/// With `--compare`, or if the algorithm is a plugin's.
bool compares_with_automatic(const BenchOptions& options);

struct BenchRank {
  Communicator world;
  /// The same ranks with the automatic choice of algorithm, if that is compared.
  std::optional<Communicator> automatic = {};
};

/// Measures each call at each size, out of place and in place, and returns the number of wrong
/// elements. Rank 0 prints the report.
std::size_t sweep(const BenchOptions& options, const BenchedCalls& calls,
                  const std::vector<std::size_t>& sizes, const Runtime& runtime, BenchRank& rank);

}  // namespace plait
