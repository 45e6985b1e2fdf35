#pragma once

// A graph's way over the bus: to the optimizer, and then to the dispatcher.

#include <memory>
#include <vector>

#include "apps/library/graph/groups.hpp"
#include "interfaces/graph/executable.hpp"
#include "interfaces/graph/graph.hpp"
#include "plait/graph.hpp"

namespace plait {

class RuntimeCore;

std::shared_ptr<ir::Graph> run_passes(RuntimeCore& core, const Graph& graph,
                                      const CompileOptions& options, const Splits& tuned);

struct PreparedGraph {
  std::shared_ptr<GraphExecutable> executable;
  std::vector<TaskInfo> tasks = {};
  /// Only in tuning mode: when each trace node's input was ready, in the latest run.
  std::shared_ptr<std::vector<TimePoint>> ready_times = nullptr;
  /// Whether the ranks of one of its groups outnumber their cores.
  bool is_crowded = false;
};

PreparedGraph prepare(RuntimeCore& core, const std::shared_ptr<ir::Graph>& graph,
                      const CompileOptions& options);

}  // namespace plait
