#include "components/dispatcher/device_copies.hpp"

#include <algorithm>

#include "interfaces/host/current_error.hpp"

namespace plait {

bool DeviceCopies::copy(Ticket& ticket, const Transfer& transfer, void* to, const void* from,
                        std::size_t bytes) {
  const DeviceId device = transfer.buffer.device;
  auto found = queues_.find(device);
  if (found == queues_.end())
    found = queues_.emplace(device, DeviceQueue{devices_[device].make_queue()}).first;
  auto& [queue, latest, awaited] = found->second;
  if (ticket == 0) {
    poll(*queue, latest);
    if (transfer.after != 0 && !devices_[device].has_reached(transfer.after)) {
      devices_[device].request_wake(awaited = transfer.after);
      return false;
    }
    if (!queue->has_room()) return false;
    latest = ticket = queue->copy(to, from, bytes);
    ++count_;
    queue->request_wake(ticket);
  }
  return poll(*queue, ticket);
}

bool DeviceCopies::is_busy() {
  return std::ranges::any_of(queues_, [this](const auto& entry) {
    return !poll(*entry.second.queue, entry.second.latest) ||
           !devices_[entry.first].has_reached(entry.second.awaited);
  });
}

void DeviceCopies::drain() noexcept {
  for (const auto& [device, entry] : queues_) entry.queue->drain();
}

// A queue throws its fault once, and then calls the copies that it has dropped done.
bool DeviceCopies::poll(Queue& queue, Ticket ticket) {
  try {
    if (!fault_) return queue.poll(ticket);
  } catch (...) {
    fault_ = current_error();
  }
  throw copy_of(*fault_);
}

}  // namespace plait
