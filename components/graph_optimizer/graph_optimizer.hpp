#pragma once

namespace plait {

class Registry;

/// Runs a list of passes over a graph.
void add_graph_optimizer(Registry& registry);

}  // namespace plait
