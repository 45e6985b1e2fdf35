#pragma once

// A device holds memory, and runs work on it. Everything above it, plans and graphs alike, is the
// same for all devices.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "interfaces/device/device_profile.hpp"
#include "interfaces/device/move_kernel.hpp"
#include "interfaces/graph/constant_bytes.hpp"
#include "interfaces/host/scheduler.hpp"
#include "plait/buffer.hpp"

namespace plait {

/// Names one piece of a queue's work. Tickets count from 1, and 0 is always done.
using Ticket = std::uint64_t;

/// Names what was on a CUDA stream of the caller's at one time. 0 is always reached.
using Mark = std::uint64_t;

/// By this the device of another rank on the host finds memory that is shared with it.
using MemoryKey = std::array<std::byte, 128>;

/// How the ranks of a host pass data through a device's own memory.
struct Sharing {
  /// For the slots of one communicator's collectives; 0 if the device shares nothing.
  std::size_t slot_bytes = 0;
  /// A smaller call is quicker through the host's memory.
  std::size_t least_bytes = 0;
};

namespace ir {
struct Kernel;
}  // namespace ir

/// A kernel as one device has compiled it, for all sizes.
class KernelProgram {
 public:
  virtual ~KernelProgram() = default;

  /// For a device that compiles in the background: waits for that, and throws its error. It is
  /// called before the first launch, and on no device thread.
  virtual void await() const {}
};

/// Is told what each thread has worked on and when, if the device knows.
class LaunchWatcher {
 public:
  /// A stretch of one label's work, which has begun in that point of the grid.
  struct Work {
    std::size_t seat = 0;
    std::uint32_t label = 0;
    std::int64_t point = 0;
    TimePoint begin = {};
    TimePoint end = {};
  };

  virtual ~LaunchWatcher() = default;
  /// For each operation of the kernel's graph, the number of its label.
  [[nodiscard]] virtual std::span<const std::uint32_t> labels() const = 0;
  /// The thread in that seat calls it, with its work in order. Times are the scheduler's.
  virtual void note(const Work& work) noexcept = 0;
};

/// One run of a kernel's grid. All that it names stays until its ticket is done.
struct KernelLaunch {
  const KernelProgram* program = nullptr;
  /// The device's memory, for the kernel's `arguments`; and the values of its `size_names`,
  /// and then of its `outer_variables`.
  std::span<std::byte* const> buffers = {};
  std::span<const std::int64_t> sizes = {};
  /// It begins when this ticket is done. It may run beside later work than that, but need not.
  Ticket after = 0;
  LaunchWatcher* watcher = nullptr;
};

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

  /// Gives an earlier ticket if nothing is left to wait for. A window outside its storage is a
  /// fault, and nothing there is touched.
  virtual Ticket launch(const KernelLaunch& launch) = 0;
  /// Whether a launch's watcher is told of all its work. If not, the device has no timelines.
  [[nodiscard]] virtual bool tells_watchers() const { return false; }

  /// For a device that has CUDA's streams. Later work begins after what is on this one now.
  virtual void follow(CudaStream /*stream*/) {}
  /// Between these two, an idle queue takes only launches, and calls them done at once. The second
  /// puts them on the stream. The first gives them a workspace, and throws the fault of any that
  /// went this way before and have ended.
  virtual std::byte* begin_detached(CudaStream /*stream*/, std::size_t /*workspace_bytes*/) {
    return nullptr;
  }
  virtual void end_detached() {}

  /// For a device that works on the host's threads, before any work: so many may do so. The queue's
  /// owner has seat 0, and calls `help` whenever it waits. The others are the scheduler's, unless
  /// they are lent.
  virtual void share(int /*threads*/, bool /*are_lent*/) {}
  /// Runs a piece of the work, if one is ready. It is for the one thread in that seat, at any time.
  virtual bool help(int /*seat*/) { return false; }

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

  /// Whose tiles suit it, among the tiling service's profiles.
  [[nodiscard]] virtual std::string_view tile_profile() const { return "host"; }

  /// Refuses what is not its memory, if it can tell. It is called on the user's thread.
  virtual void check(ConstBuffer /*buffer*/) {}
  /// Called on the user's thread before anything is compiled or prepared. It may take long.
  virtual void wake_up() {}
  /// As `Runtime::synchronize`.
  virtual void synchronize(CudaStream /*stream*/) {}
  /// After this, a move that reduces the type need not wait for a compiler. It may take long, once.
  virtual void prepare_moves(DataType /*type*/) {}

  /// Called on the user's thread. It refuses a stream that is being captured.
  virtual Mark mark(CudaStream /*stream*/) { return 0; }
  /// These are to a mark what a queue's `poll` and `request_wake` are to a ticket.
  virtual bool has_reached(Mark /*mark*/) { return true; }
  virtual void request_wake(Mark /*mark*/) {}

  /// Aligned to at least 256 bytes, with undefined contents. It may outlive the device. Throws a
  /// `system` error that gives the size if there is not so much.
  virtual std::shared_ptr<void> allocate(std::size_t bytes) = 0;

  /// Memory of the host's that its queues copy to and from quickly, or null if it has no such kind.
  /// With it, the host does the moves of collectives whose data passes through there anyway.
  virtual std::shared_ptr<void> allocate_pinned(std::size_t /*bytes*/) { return nullptr; }

  [[nodiscard]] virtual Sharing sharing() const { return {}; }
  /// The first allocates and fills in the key, and the second lets this device read the memory of a
  /// key. They give null if the machine refuses, and the data then goes through the host's memory.
  virtual std::shared_ptr<void> allocate_shared(std::size_t /*bytes*/, MemoryKey& /*key*/) {
    return nullptr;
  }
  virtual std::shared_ptr<const void> map_shared(const MemoryKey& /*key*/, std::size_t /*bytes*/) {
    return nullptr;
  }

  /// Says that the contents of this memory, which nothing is using, no longer count.
  virtual void discard(void* /*data*/, std::size_t /*bytes*/) {}

  virtual std::unique_ptr<Queue> make_queue() = 0;

  /// Refuses a kernel that it cannot run, and says why.
  virtual std::shared_ptr<const KernelProgram> compile(const ir::Kernel& kernel) = 0;
  /// Gives a constant its place in the device's memory, once for all launches.
  virtual std::shared_ptr<const void> pack(std::shared_ptr<const ir::ConstantBytes> constant) = 0;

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
