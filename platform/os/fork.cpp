#include "platform/os/fork.hpp"

#include <pthread.h>

#include <mutex>
#include <vector>

#include "platform/os/fork_observer.hpp"
#include "platform/os/system_error.hpp"

namespace plait {
namespace {

/// What the fork handlers act on.
struct ForkState {
  std::mutex mutex;
  std::vector<bool> is_open;  // By descriptor: whether it is an `UninheritedSocket`.
  std::vector<ForkObserver*> observers;
};

ForkState& fork_state();

void prepare_fork() {
  fork_state().mutex.lock();
  for (ForkObserver* observer : fork_state().observers) observer->before_fork();
}

void resume_parent() {
  for (ForkObserver* observer : fork_state().observers) observer->after_fork_in_parent();
  fork_state().mutex.unlock();
}

void start_child() {
  Birthplace::forks.fetch_add(1);
  std::vector<bool>& is_open = fork_state().is_open;
  for (std::size_t socket = 0; socket < is_open.size(); ++socket) {
    if (is_open[socket]) ::close(static_cast<int>(socket));
    is_open[socket] = false;
  }
  for (ForkObserver* observer : fork_state().observers) observer->after_fork_in_child();
  fork_state().mutex.unlock();
}

/// Never destroyed: device threads may still be running while the process exits.
ForkState& fork_state() {
  static ForkState* const all = [] {
    const int error = ::pthread_atfork(prepare_fork, resume_parent, start_child);
    if (error != 0) throw_system_error("register a fork handler", error);
    return new ForkState;
  }();
  return *all;
}

}  // namespace

Birthplace::Birthplace() { fork_state(); }

ForkSubscription::ForkSubscription(ForkObserver& observer) : observer_(observer) {
  const std::scoped_lock lock(fork_state().mutex);
  fork_state().observers.push_back(&observer_);
}

ForkSubscription::~ForkSubscription() {
  const std::scoped_lock lock(fork_state().mutex);
  std::erase(fork_state().observers, &observer_);
}

UninheritedSocket::UninheritedSocket(const std::function<int()>& open) {
  ForkState& all = fork_state();
  const std::scoped_lock lock(all.mutex);
  socket_ = Descriptor(open());
  if (!socket_) return;
  const auto number = static_cast<std::size_t>(get());
  if (all.is_open.size() <= number) all.is_open.resize(2 * number + 1);
  all.is_open[number] = true;
}

UninheritedSocket::~UninheritedSocket() {
  if (!socket_) return;
  const std::scoped_lock lock(fork_state().mutex);
  fork_state().is_open[get()] = false;
  socket_ = {};
}

}  // namespace plait
