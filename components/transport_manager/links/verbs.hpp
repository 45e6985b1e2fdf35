#pragma once

#include <memory>

#include "interfaces/device.hpp"
#include "interfaces/link_driver.hpp"
#include "interfaces/network.hpp"

namespace plait {

/// RDMA over InfiniBand or RoCE. Throws an error that says why, if this machine cannot do it: of
/// kind `invalid_argument` if a setting is at fault, and of kind `system` otherwise.
std::unique_ptr<LinkDriver> verbs_driver(Device& device, Network& network);

}  // namespace plait
