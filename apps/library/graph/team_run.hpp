#pragma once

#include <functional>

#include "interfaces/graph/executable.hpp"
#include "interfaces/host/scheduler.hpp"
#include "plait/graph.hpp"

namespace plait {

/// Calls `drive` on this thread, while the team's other members run blocks of the graph, which has
/// been started and has this many seats.
void run_with_team(const Team& team, int seats, GraphExecutable& graph, Scheduler& scheduler,
                   const std::function<void()>& drive);

}  // namespace plait
