#include "platform/devices/cuda/poller.hpp"

#include <algorithm>

#include "platform/os/signals_blocked.hpp"

namespace plait::cuda {
namespace {

/// A pause grows by a sixteenth each time, so a wait ends at most that much too late.
constexpr std::chrono::microseconds shortest_pause{16};
constexpr std::chrono::microseconds longest_pause{1000};

}  // namespace

Poller::~Poller() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Poller::add(Client& client) {
  const std::scoped_lock lock(mutex_);
  if (!thread_.joinable()) {
    const SignalsBlocked blocked;
    thread_ = std::thread([this] { serve(); });
  }
  pause_ = shortest_pause;
  if (std::ranges::count(clients_, &client) > 0) return;
  clients_.push_back(&client);
  changed_.notify_one();
}

void Poller::remove(Client& client) noexcept {
  const std::scoped_lock lock(mutex_);
  std::erase(clients_, &client);
}

void Poller::serve() {
  std::unique_lock lock(mutex_);
  while (!is_stopping_) {
    pause_ = std::min(pause_ + (pause_ / 16), longest_pause);
    std::erase_if(clients_, [this](Client* client) {
      const Progress progress = client->look();
      if (progress == Progress::advanced) pause_ = shortest_pause;
      return progress == Progress::done;
    });
    if (clients_.empty()) {
      changed_.wait(lock);
    } else {
      changed_.wait_for(lock, pause_);
    }
  }
}

}  // namespace plait::cuda
