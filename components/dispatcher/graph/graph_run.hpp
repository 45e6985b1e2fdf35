#pragma once

#include "components/dispatcher/graph/bound_graph.hpp"

namespace plait {

std::unique_ptr<GraphRun> make_graph_run(std::shared_ptr<const BoundGraph> graph, Team team);

}  // namespace plait
