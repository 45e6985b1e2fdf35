#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "interfaces/network.hpp"

namespace plait {

/// What both ends of a connection must have.
struct Credentials {
  /// Tells apart the jobs that may be found at an address. It is not kept secret.
  std::string label;
  std::string secret;
};

/// Why a caller's socket ends, if the other end is Plait's and has its label, but not its secret.
inline constexpr std::string_view wrong_secret =
    "it has another secret; PLAIT_SECRET must be the same on all ranks";

/// Whether a socket's `ended` shows that whoever should be at its address is not, unlike a mere
/// break.
bool means_nobody_listens(std::string_view cause);

/// Sockets that carry nothing until both ends have proved, by challenge and response, that they
/// know the secret. If the other end cannot, they end. What follows is neither encrypted nor
/// signed.
std::unique_ptr<Socket> authenticate_as_caller(std::unique_ptr<Socket> socket,
                                               const Credentials& credentials);
std::unique_ptr<Socket> authenticate_as_called(std::unique_ptr<Socket> socket,
                                               const Credentials& credentials);

/// Connects, and authenticates unless it is a Unix socket, where the kernel vouches for the user.
std::unique_ptr<Socket> dial(Network& network, const std::string& address,
                             const Credentials& credentials);

/// 32 bytes that stand for `text`.
std::string digest_of(std::string_view text);

}  // namespace plait
