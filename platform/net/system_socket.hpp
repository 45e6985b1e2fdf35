#pragma once

#include <memory>
#include <string>

#include "interfaces/host/network.hpp"
#include "platform/os/fork.hpp"
#include "platform/threads/reactor.hpp"

namespace plait {

/// A non-blocking stream socket of the kernel's. `ended` is why it never connected, if so.
std::unique_ptr<Socket> make_system_socket(std::shared_ptr<Reactor> reactor,
                                           UninheritedSocket socket, bool is_unix,
                                           std::string ended = {});

}  // namespace plait
