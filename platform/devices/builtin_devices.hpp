#pragma once

#include <vector>

#include "interfaces/device/device.hpp"

namespace plait {

/// Plait's own, `cpu` first.
std::vector<DeviceType> builtin_devices();

}  // namespace plait
