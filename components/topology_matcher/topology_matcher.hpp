#pragma once

namespace plait {

class Registry;

/// Finds out where a process is, and arranges a communicator's ranks into levels.
void add_topology_matcher(Registry& registry);

}  // namespace plait
