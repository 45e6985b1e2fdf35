#pragma once

// The sockets of this process, which a test finds without asking Plait.

#include <sys/socket.h>

#include <vector>

namespace plait {

struct OwnSocket {
  int descriptor = -1;
  bool listens = false;
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;

  [[nodiscard]] const sockaddr* address() const {
    return reinterpret_cast<const sockaddr*>(&storage);
  }
  [[nodiscard]] bool is_tcp() const {
    return storage.ss_family == AF_INET || storage.ss_family == AF_INET6;
  }
};

/// Only those that Plait may have opened: what a process inherits is not close-on-exec.
std::vector<OwnSocket> own_sockets();

/// Resets every TCP connection, which loses the bytes on their way. Returns how many.
int reset_own_connections();

}  // namespace plait
