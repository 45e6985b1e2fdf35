#pragma once

#include <mutex>
#include <vector>

#include "interfaces/device/device.hpp"
#include "platform/devices/cuda/marks.hpp"
#include "platform/devices/cuda/moves.hpp"
#include "platform/devices/cuda/workshop.hpp"

namespace plait::cuda {

/// What one queue needs of the driver. It goes on to a later queue, since making it is slow, and
/// freeing pinned memory waits for the whole card.
struct QueueResources {
  explicit QueueResources(Card& card);

  std::shared_ptr<StreamState> stream;
  /// Each says when the work up to some ticket is done.
  std::array<std::shared_ptr<EventState>, 8> fences;
  std::shared_ptr<EventState> followed;
  /// For a `PageableMove`. The memory is allocated for the first.
  std::shared_ptr<EventState> piece_done;
  std::shared_ptr<void> pinned;
};

/// What a device's queues share. Thread-safe.
class Queues : public std::enable_shared_from_this<Queues> {
 public:
  Queues(std::shared_ptr<Workshop> shared, Scheduler& doorbell);

  std::unique_ptr<Queue> make_queue();
  void give_back(std::unique_ptr<QueueResources> resources) noexcept;

  const std::shared_ptr<Workshop> workshop;
  Scheduler& scheduler;
  Poller poller;
  Marks marks;
  Moves moves;

 private:
  std::mutex mutex_;
  std::size_t made_ = 0;
  std::vector<std::unique_ptr<QueueResources>> free_;
};

}  // namespace plait::cuda
