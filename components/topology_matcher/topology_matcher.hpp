#pragma once

#include <memory>

namespace plait {

class Actor;
class Context;

/// Finds out where a process is, and arranges a communicator's ranks into levels.
std::unique_ptr<Actor> make_topology_matcher(Context& context);

}  // namespace plait
