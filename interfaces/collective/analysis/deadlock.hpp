#pragma once

#include <vector>

#include "interfaces/collective/analysis/job_graph.hpp"

namespace plait {

/// All tasks, each after those that it waits for. If there is no such order, it throws an error
/// that walks round a circle of waits.
std::vector<JobGraph::Id> running_order(const JobGraph& job);

}  // namespace plait
