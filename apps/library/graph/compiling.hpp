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

std::shared_ptr<GraphExecutable> prepare(RuntimeCore& core, const std::shared_ptr<ir::Graph>& graph,
                                         const CompileOptions& options,
                                         const std::vector<std::shared_ptr<GraphTask>>& tasks);

}  // namespace plait
