#pragma once

#include "interfaces/collective/analysis/job_graph.hpp"

namespace plait {

/// What the plans must do, beyond being their collective.
struct Claim {
  int root = 0;
  /// Each reduction is one pass over all contributions, in rank order.
  bool rank_order = false;
  /// A reduction need not have each contribution exactly once.
  bool lossy = false;
};

/// Proves that the plans do their collective, for all lengths of slices and all timings. Otherwise
/// it throws an error that says what is wrong, and in which rank and task.
///
/// It follows one round. Later rounds run the same tasks or fewer, on other bytes.
void check_plans(const JobGraph& job, const Claim& claim);

}  // namespace plait
