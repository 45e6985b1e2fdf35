#pragma once

// A graph's way over the bus: to the optimizer, and then to the dispatcher.

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "interfaces/graph/executable.hpp"
#include "interfaces/graph/graph.hpp"
#include "plait/graph.hpp"

namespace plait {

class RuntimeCore;

/// By group.
using Splits = std::map<std::string, Split>;

/// Refuses a group that the options lack.
Communicator& group_named(const CompileOptions& options, const std::string& name);

/// Those of the tuning folder's profiles, where they count. A group's ranks agree on theirs.
Splits tuned_splits(const Graph& graph, const CompileOptions& options);

std::shared_ptr<ir::Graph> run_passes(RuntimeCore& core, const Graph& graph,
                                      const CompileOptions& options, const Splits& tuned);

std::shared_ptr<GraphExecutable> prepare(RuntimeCore& core, const std::shared_ptr<ir::Graph>& graph,
                                         const CompileOptions& options,
                                         const std::vector<std::shared_ptr<GraphTask>>& tasks);

}  // namespace plait
