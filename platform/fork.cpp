#include "platform/fork.hpp"

#include <pthread.h>

#include <mutex>
#include <vector>

#include "platform/system_error.hpp"

namespace plait {
namespace {

struct Sockets {
  std::mutex mutex;
  std::vector<bool> is_open;
};

Sockets& sockets();

void close_in_child() {
  Birthplace::forks.fetch_add(1);
  std::vector<bool>& is_open = sockets().is_open;
  for (std::size_t socket = 0; socket < is_open.size(); ++socket) {
    if (is_open[socket]) ::close(static_cast<int>(socket));
    is_open[socket] = false;
  }
  sockets().mutex.unlock();
}

/// Never destroyed: device threads may still be running while the process exits.
Sockets& sockets() {
  static Sockets* const all = [] {
    const int error = ::pthread_atfork([] { sockets().mutex.lock(); },
                                       [] { sockets().mutex.unlock(); }, close_in_child);
    if (error != 0) throw_system_error("register a fork handler", error);
    return new Sockets;
  }();
  return *all;
}

}  // namespace

Birthplace::Birthplace() { sockets(); }

UninheritedSocket::UninheritedSocket(const std::function<int()>& open) {
  Sockets& all = sockets();
  const std::scoped_lock lock(all.mutex);
  socket_ = Descriptor(open());
  if (!socket_) return;
  const auto number = static_cast<std::size_t>(get());
  if (all.is_open.size() <= number) all.is_open.resize(2 * number + 1);
  all.is_open[number] = true;
}

UninheritedSocket::~UninheritedSocket() {
  if (!socket_) return;
  const std::scoped_lock lock(sockets().mutex);
  sockets().is_open[get()] = false;
  socket_ = {};
}

}  // namespace plait
