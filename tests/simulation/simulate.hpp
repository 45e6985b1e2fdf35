#pragma once

#include <vector>

#include "tests/simulation/rank.hpp"
#include "tests/simulation/scenario.hpp"

namespace plait::simulation {

/// Runs a job until every living rank has ended, or for longer than any wait should take. The clock
/// starts at zero.
std::vector<Outcome> simulate(const Scenario& scenario);

}  // namespace plait::simulation
