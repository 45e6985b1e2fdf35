#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "interfaces/host/network.hpp"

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

/// What becomes of a connection's bytes once it is open. The caller chooses, and nobody between the
/// ends can change that choice.
enum class Protection : bool { clear, encrypted };

/// Sockets that carry nothing until both ends have proved, in a TLS 1.3 handshake, that they know
/// the secret. If the other end cannot, they end. They carry no descriptors.
std::unique_ptr<Socket> authenticate_as_caller(std::unique_ptr<Socket> socket,
                                               const Credentials& credentials,
                                               Protection protection = Protection::encrypted);
std::unique_ptr<Socket> authenticate_as_called(std::unique_ptr<Socket> socket,
                                               const Credentials& credentials);

/// Connects, and authenticates unless it is a Unix socket, where the kernel vouches for the user.
std::unique_ptr<Socket> dial(Network& network, const std::string& address,
                             const Credentials& credentials,
                             Protection protection = Protection::encrypted);

/// 32 bytes that stand for `text`.
std::string digest_of(std::string_view text);

}  // namespace plait
