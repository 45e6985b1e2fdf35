#pragma once

#include <functional>

#include "interfaces/device/device.hpp"
#include "interfaces/graph/executable.hpp"

namespace plait {

/// Calls `drive` on this thread, while the team's other members help the queue, which is shared
/// among this many threads.
void run_with_team(const Team& team, int seats, Queue& queue, Scheduler& scheduler,
                   const std::function<void()>& drive);

}  // namespace plait
