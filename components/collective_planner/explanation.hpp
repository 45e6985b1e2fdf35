#pragma once

#include <memory>

#include "components/collective_planner/planning.hpp"
#include "interfaces/collective/analysis/job_plans.hpp"

namespace plait {

/// It needs nothing of the actor, so any thread may use it.
std::shared_ptr<JobPlans> explain(const Problem& problem, Algorithms algorithms,
                                  std::uint64_t bytes, int root, bool in_place);

}  // namespace plait
