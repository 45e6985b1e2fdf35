#pragma once

#include <memory>

#include "components/dispatcher/executor.hpp"

namespace plait {

/// As `bind_plan`, for a binding with a `host_move`.
std::shared_ptr<Executable> bind_plan_to_pinned_memory(const Plan& plan, const Binding& binding);

}  // namespace plait
