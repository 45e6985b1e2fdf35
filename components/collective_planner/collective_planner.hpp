#pragma once

namespace plait {

class Registry;

/// Chooses the algorithms for a collective, and writes one rank's plan.
void add_collective_planner(Registry& registry);

}  // namespace plait
