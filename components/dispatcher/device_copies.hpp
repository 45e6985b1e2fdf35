#pragma once

#include <map>
#include <memory>
#include <optional>

#include "bus/devices.hpp"
#include "interfaces/collective/executable.hpp"
#include "plait/error.hpp"

namespace plait {

/// Copies a group's messages between devices and the host. The doorbell rings when a copy is done.
/// One thread at a time uses it. Once a device reports a fault, every call but `drain` throws it.
class DeviceCopies {
 public:
  explicit DeviceCopies(Devices& devices) : devices_(devices) {}

  /// Says whether the copy is done. It is asked again until then, with the same arguments and the
  /// same `ticket`, which is 0 at first. The transfer's device copies, once its mark is reached.
  bool copy(Ticket& ticket, const Transfer& transfer, void* to, const void* from,
            std::size_t bytes);

  [[nodiscard]] Devices& devices() const { return devices_; }
  /// How many have begun so far.
  [[nodiscard]] std::uint64_t count() const { return count_; }
  [[nodiscard]] bool is_busy();
  void drain() noexcept;

 private:
  struct DeviceQueue {
    std::unique_ptr<Queue> queue;
    Ticket latest = 0;
    Mark awaited = 0;
  };

  bool poll(Queue& queue, Ticket ticket);

  Devices& devices_;
  std::map<DeviceId, DeviceQueue> queues_;
  std::uint64_t count_ = 0;
  std::optional<Error> fault_;
};

}  // namespace plait
