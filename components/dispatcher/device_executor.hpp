#pragma once

#include <memory>

#include "components/dispatcher/executor.hpp"

namespace plait {

/// As `bind_plan`, for a device that does not move inline.
std::shared_ptr<Executable> bind_plan_to_device(const Plan& plan, const Binding& binding,
                                                Device& device);

}  // namespace plait
