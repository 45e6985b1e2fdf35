#pragma once

#include <memory>

#include "components/dispatcher/executor.hpp"

namespace plait {

/// As `bind_plan`, with each move on the binding's queue.
std::shared_ptr<Executable> bind_plan_to_queue(const Plan& plan, const Binding& binding);

}  // namespace plait
