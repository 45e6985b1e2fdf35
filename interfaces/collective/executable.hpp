#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "interfaces/collective/obstacles.hpp"
#include "interfaces/collective/signature.hpp"
#include "interfaces/device/device.hpp"
#include "interfaces/host/resumable.hpp"
#include "plait/communicator.hpp"

namespace plait {

/// Where a call's blocks lie in one of its buffers, in elements.
struct BlockLayout {
  std::byte* base = nullptr;
  /// Without arrays, block `b` has `count` elements and starts at `b * stride`. A buffer that holds
  /// only the rank's own block has a stride of 0.
  std::size_t count = 0;
  std::size_t stride = 0;
  const std::size_t* counts = nullptr;
  const std::size_t* offsets = nullptr;

  [[nodiscard]] std::size_t count_of(std::uint32_t block) const {
    return counts != nullptr ? counts[block] : count;
  }
  [[nodiscard]] std::size_t offset_of(std::uint32_t block) const {
    return offsets != nullptr ? offsets[block] : block * stride;
  }
};

struct ExpertCall;

/// Lets a call begin before all its input is written, and its output be read before it ends. Each
/// number counts from the start of every slice. Peers cannot tell it from any other call.
struct Pace {
  static constexpr std::size_t all = SIZE_MAX;

  /// The caller raises it between steps. The call reads no further.
  std::size_t input_bytes = all;
  /// The call raises it, and does not write there again.
  std::size_t output_bytes = 0;
  /// Whether the last step was blocked for want of input, which no doorbell announces.
  bool is_held = false;
};

/// A collective call whose arguments have been checked.
struct Call {
  BlockLayout input;
  BlockLayout output;
  Signature signature;
  /// Its device's. The buffers are not touched until it is reached.
  Mark after = 0;
  /// Of a dispatch or a combine, in place of the layouts. It stays until the call has ended.
  const ExpertCall* experts = nullptr;
  /// Only for an executable with `paced_parts`, and a collective that only copies.
  Pace* pace = nullptr;
};

/// A plan bound to links, scratch and kernels, for one type and operation. It serves call after
/// call, with any pointers and counts, and allocates nothing to do so. One thread at a time drives
/// it, and the executables of a group take turns, as they share its lane and its scratch.
class Executable {
 public:
  virtual ~Executable() = default;

  /// Begins a call and takes its first step. The layouts' arrays are not read after this returns.
  virtual Progress start(const Call& call) = 0;
  /// Throws if a peer's signature differs, before any of its data is used.
  virtual Progress step() = 0;
  /// Has the doorbell rung when a step could advance, and adds what it waits for to `obstacles`.
  virtual void request_wake(Obstacles& obstacles) = 0;
  /// Gives up the call for good. Once this returns, nothing writes the call's buffers any more, and
  /// no peer accepts what it reads from them.
  virtual void cancel() noexcept = 0;
  /// The slices of each block, if it heeds `Call::pace`; and otherwise 0. Any thread may ask.
  [[nodiscard]] virtual std::uint32_t paced_parts() const { return 0; }
};

/// Is told when a transfer is done: on any thread, with the messenger's lock held.
class TransferWatcher {
 public:
  virtual void note_done() noexcept = 0;

 protected:
  ~TransferWatcher() = default;
};

/// A receive that only looks at its message either waits for one, or ends at once.
enum class Probing : std::uint8_t { no, waiting, once };

/// One send or receive. The fields after `watcher` belong to the messenger.
struct Transfer {
  bool sends = false;
  Probing probing = Probing::no;
  int peer = 0;
  int tag = 0;
  Buffer buffer;
  Received* received = nullptr;
  /// As in `Send` and `Receive`.
  std::span<const ConstBuffer> more = {};
  MessageAllocator* allocator = nullptr;
  /// As in `Call`.
  Mark after = 0;
  TransferWatcher* watcher = nullptr;

  bool done = false;
  std::size_t bytes = 0;
  std::size_t moved_bytes = 0;
  /// Of a send with `more`, whose pieces take turns as `buffer`: the bytes of the earlier ones.
  std::size_t earlier_bytes = 0;
  std::uint32_t offer = 0;
  /// Of a batch's first transfer: so many at the batch's front are known to be done.
  std::size_t done_in_front = 0;
};

/// A group's sends and receives. A *batch* stays where it is from `start` until it is done or
/// cancelled. Any number of batches may be under way, driven from any threads; the methods mean
/// what they do in `Executable`.
class Messenger {
 public:
  virtual ~Messenger() = default;

  virtual Progress start(std::span<Transfer> batch) = 0;
  virtual Progress step(std::span<Transfer> batch) = 0;
  virtual void request_wake(std::span<Transfer> batch, Obstacles& obstacles) = 0;
  /// Gives up every batch, for good.
  virtual void cancel() noexcept = 0;
};

}  // namespace plait
