// These are bare system calls, since TSan objects to the use of another thread's descriptors.

#include "tests/system/own_sockets.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace plait {

std::vector<OwnSocket> own_sockets() {
  constexpr int most_descriptors = 512;
  std::vector<OwnSocket> sockets;
  for (int descriptor = 0; descriptor < most_descriptors; ++descriptor) {
    OwnSocket socket{.descriptor = descriptor};
    int listens = 0;
    socklen_t length = sizeof listens;
    if (::syscall(SYS_fcntl, descriptor, F_GETFD) != FD_CLOEXEC ||
        ::syscall(SYS_getsockname, descriptor, &socket.storage, &socket.length) != 0 ||
        ::syscall(SYS_getsockopt, descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &length) != 0)
      continue;
    socket.listens = listens != 0;
    sockets.push_back(socket);
  }
  return sockets;
}

int reset_own_connections() {
  const sockaddr nowhere{.sa_family = AF_UNSPEC, .sa_data = {}};
  int count = 0;
  for (const OwnSocket& socket : own_sockets()) {
    if (socket.is_tcp() && !socket.listens &&
        ::syscall(SYS_connect, socket.descriptor, &nowhere, sizeof nowhere) == 0)
      ++count;
  }
  return count;
}

}  // namespace plait
