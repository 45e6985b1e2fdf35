#pragma once

#include <memory>
#include <vector>

#include "components/dispatcher/graph/task.hpp"
#include "interfaces/device/device.hpp"
#include "interfaces/graph/executable.hpp"
#include "interfaces/graph/graph.hpp"
#include "interfaces/host/tracer.hpp"

namespace plait {

/// Refuses a graph that cannot run. `threads` counts the driver's, and `tasks` are for
/// `ir::tasks_of(graph)`.
std::shared_ptr<GraphExecutable> bind_graph(
    std::shared_ptr<const ir::Graph> graph, Device& device, Scheduler& scheduler, Tracer* tracer,
    int threads, bool deterministic, std::vector<std::shared_ptr<const GraphTask>> tasks = {});

}  // namespace plait
