#pragma once

#include <mutex>
#include <vector>

#include "interfaces/device/device.hpp"
#include "platform/devices/cuda/card.hpp"
#include "platform/devices/cuda/poller.hpp"

namespace plait::cuda {

/// Events on the caller's streams. The host waits for them, and not a queue's stream, so a call can
/// be cancelled while the caller's stream is still busy. The methods are `Device`'s. Thread-safe.
class Marks final : private Poller::Client {
 public:
  Marks(Card& card, Poller& poller, Scheduler& scheduler)
      : card_(card), poller_(poller), scheduler_(scheduler) {}
  ~Marks() { poller_.remove(*this); }

  Mark mark(CudaStream stream);
  bool has_reached(Mark mark);
  void request_wake(Mark mark);

 private:
  struct Pending {
    Mark mark;
    std::shared_ptr<EventState> event;
    bool is_awaited = false;
  };
  using Entry = std::vector<Pending>::iterator;

  Entry find(Mark mark);
  /// Forgets it if it has been reached.
  Result query(Entry entry);
  Progress look() noexcept override;

  Card& card_;
  Poller& poller_;
  Scheduler& scheduler_;
  std::mutex mutex_;
  Mark latest_ = 0;
  std::vector<Pending> pending_;  // Ascending.
  std::vector<std::shared_ptr<EventState>> free_events_;
};

}  // namespace plait::cuda
