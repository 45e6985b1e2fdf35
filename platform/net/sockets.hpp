#pragma once

#include <memory>

#include "interfaces/host/network.hpp"
#include "platform/threads/reactor.hpp"

namespace plait {

/// The kernel's sockets, waited for in `reactor`. Unix sockets are files in `directory`, or if that
/// is empty, in the abstract namespace, where there is nothing to clean up.
std::unique_ptr<Network> system_network(std::shared_ptr<Reactor> reactor,
                                        std::string directory = {});

}  // namespace plait
