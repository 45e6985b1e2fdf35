#pragma once

#include <string>

#include "interfaces/collective/group.hpp"

namespace plait {

/// The group, its failure if any, and this rank's last collective calls, the oldest first.
std::string to_json(const Group& group);

}  // namespace plait
