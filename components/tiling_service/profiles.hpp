#pragma once

#include <string>

#include "interfaces/device/device_profile.hpp"
#include "interfaces/graph/tiling.hpp"

namespace plait {

/// Refuses an unknown name, and lists the known ones.
ChipProfile find_profile(const std::string& name, const DeviceProfile& host);

}  // namespace plait
