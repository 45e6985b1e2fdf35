#pragma once

#include <memory>

#include "interfaces/network.hpp"
#include "platform/reactor.hpp"

namespace plait {

/// The kernel's sockets, waited for in `reactor`.
std::unique_ptr<Network> system_network(std::shared_ptr<Reactor> reactor);

}  // namespace plait
