#pragma once

#include <functional>
#include <string>

#include "hccl/hccl_types.h"
#include "plait/communicator.hpp"

namespace plait::hccl {

/// As `HcclCommConfigInit` leaves it.
HcclCommConfig unset_config();

/// Refuses a bad field. `default_name` serves if the config has none.
CommunicatorOptions options_of(const HcclCommConfig& config, const std::string& default_name);

/// Where an error of `join` names an option, it then names the config's field.
Communicator with_field_names(const std::function<Communicator()>& join);

}  // namespace plait::hccl
