#pragma once

#include <memory>

namespace plait {

class Actor;
class Context;

/// Runs a list of passes over a graph.
std::unique_ptr<Actor> make_graph_optimizer(Context& context);

}  // namespace plait
