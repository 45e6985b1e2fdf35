#pragma once

#include <memory>

namespace plait {

class Actor;
class Context;

/// Chooses the algorithms for a collective, and writes one rank's plan.
std::unique_ptr<Actor> make_collective_planner(Context& context);

}  // namespace plait
