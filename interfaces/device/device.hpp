#pragma once

// A device holds memory, and runs work on it. Everything above it, plans and graphs alike, is the
// same for all devices.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "interfaces/device/device_profile.hpp"
#include "interfaces/device/move_kernel.hpp"
#include "interfaces/host/scheduler.hpp"
#include "plait/buffer.hpp"

namespace plait {

/// Names one piece of a queue's work. Tickets count from 1, and 0 is always done.
using Ticket = std::uint64_t;

/// Work that a device does in the background. One thread at a time uses it. No method but `drain`
/// blocks, and once the queue is warm none allocates. The memory that work names, on the device or
/// the host, stays until its ticket is done.
class Queue {
 public:
  /// It drains.
  virtual ~Queue() = default;

  /// A queue is bounded. It takes work only while it has room, which an idle one has.
  [[nodiscard]] virtual bool has_room() = 0;

  /// These begin when all earlier work is done. Each operand may be the device's memory or the
  /// host's. The move's arrays are not read after the call returns.
  virtual Ticket move(DataType type, Op op, const Move& move) = 0;
  virtual Ticket copy(void* to, const void* from, std::size_t bytes) = 0;

  /// Whether this work and all before it is done. Throws the first fault, once nothing runs any
  /// more; the queue is then idle, and can be used again.
  virtual bool poll(Ticket ticket) = 0;
  /// Has the doorbell rung when `poll` could say yes.
  virtual void request_wake(Ticket ticket) = 0;
  /// Returns when nothing runs any more. Work that has not begun may be dropped, and faults are.
  virtual void drain() noexcept = 0;
};

/// Thread-safe.
class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual const DeviceProfile& profile() const = 0;

  /// Whether its memory is the host's, which any thread may read and write.
  [[nodiscard]] virtual bool is_host() const = 0;
  [[nodiscard]] virtual bool supports(DataType type) const = 0;

  /// Aligned to at least 256 bytes, with undefined contents. It may outlive the device. Throws a
  /// `system` error that gives the size if there is not so much.
  virtual std::shared_ptr<void> allocate(std::size_t bytes) = 0;

  virtual std::unique_ptr<Queue> make_queue() = 0;

  /// For a device whose moves can run on the calling thread, with no queue; otherwise null.
  [[nodiscard]] virtual MoveKernel inline_move(DataType /*type*/, Op /*op*/) const {
    return nullptr;
  }
};

/// What the registry holds. A runtime makes each device when it is first needed.
struct DeviceType {
  std::string name;
  /// `host` describes the CPU.
  std::function<std::unique_ptr<Device>(Scheduler& scheduler, const DeviceProfile& host)> make;
};

}  // namespace plait
