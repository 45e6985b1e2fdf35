#pragma once

#include <functional>
#include <memory>

#include "interfaces/host/network.hpp"
#include "platform/threads/reactor.hpp"

namespace plait {

/// Returns the socket once the system has taken or refused the connection. Null means: not now.
using ConnectAttempt = std::function<std::unique_ptr<Socket>()>;

/// Stands in for a socket whose connection the system has put off, and tries again whenever it is
/// used. Until then it is neither ready nor ended, like a TCP socket whose peer is slow to answer.
std::unique_ptr<Socket> make_connecting_socket(std::shared_ptr<Reactor> reactor,
                                               ConnectAttempt attempt);

}  // namespace plait
