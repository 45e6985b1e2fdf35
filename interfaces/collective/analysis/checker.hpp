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
  /// In rank order, a pass may begin with the result of another, which has all the lower ranks.
  bool may_chain = false;
};

/// Proves that the plans do their collective, for all lengths of slices and all timings. Otherwise
/// it throws an error that says what is wrong, and in which rank and task.
///
/// The blocks of an `all_to_all` are equally long. Those of its uneven forms may all differ.
///
/// It follows one round. Later rounds run the same tasks or fewer, on other bytes.
void check_plans(const JobGraph& job, const Claim& claim);

}  // namespace plait
