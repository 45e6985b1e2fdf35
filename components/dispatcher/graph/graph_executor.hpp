#pragma once

#include <memory>

#include "interfaces/device.hpp"
#include "interfaces/graph/executable.hpp"
#include "interfaces/graph/graph.hpp"

namespace plait {

/// Refuses a graph that cannot run. `threads` counts the driver's.
std::shared_ptr<GraphExecutable> bind_graph(std::shared_ptr<const ir::Graph> graph, Device& device,
                                            int threads, bool deterministic);

}  // namespace plait
