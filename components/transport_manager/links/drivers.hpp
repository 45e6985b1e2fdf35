#pragma once

#include <memory>

#include "interfaces/collective/link_driver.hpp"
#include "interfaces/device/device.hpp"

namespace plait {

/// Between ranks of one runtime.
std::unique_ptr<LinkDriver> same_process_driver(Device& device);
/// Between runtimes that reach each other's Unix sockets.
std::unique_ptr<LinkDriver> shared_memory_driver(Device& device);
std::unique_ptr<LinkDriver> tcp_driver(Device& device);

/// From a rank to itself.
std::unique_ptr<Link> make_loop_link(const LinkShape& shape, Device& device);

}  // namespace plait
