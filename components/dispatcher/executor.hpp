#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "interfaces/collective/codec.hpp"
#include "interfaces/collective/executable.hpp"
#include "interfaces/collective/group.hpp"
#include "interfaces/collective/plan.hpp"
#include "interfaces/device/device.hpp"

namespace plait {

class SharedSlots;

/// What a group's plans share on a device that does not move inline.
struct MoveQueue {
  /// A link's room may move before the device has written it. So an outgoing frame is made in one
  /// of these slots of the host's memory, and copied from there.
  static constexpr std::size_t slots = 4;

  static constexpr std::size_t least_pinned_bytes = std::size_t{8} << 20U;

  MoveQueue(Device& owner, std::size_t frame_bytes)
      : device(owner), staging(slots * frame_bytes), queue(device.make_queue()) {
    pin(least_pinned_bytes);
  }

  /// Plans that are bound already keep the memory that they have.
  void pin(std::size_t bytes) {
    if (bytes <= pinned_bytes) return;
    pinned = device.allocate_pinned(bytes);
    pinned_bytes = bytes;
  }

  Device& device;
  std::vector<std::byte> staging;
  /// Null if the device has no such memory.
  std::shared_ptr<void> pinned;
  std::size_t pinned_bytes = 0;
  /// Null unless the device shares memory, and the ranks are of one host.
  std::shared_ptr<SharedSlots> shared_slots;
  std::unique_ptr<Queue> queue;
};

/// If set, it is asked once for each link what to use in its place.
using LinkWrapper = std::function<Link*(Link& link, int peer)>;

struct Binding {
  std::shared_ptr<Group> group;
  /// At least the plan's slots, in the memory of whoever moves.
  std::shared_ptr<void> scratch;
  DataType type;
  Op op;
  /// The one that the plan names.
  std::shared_ptr<const Codec> codec = {};
  /// Needed unless the device has an `inline_move` for the type and operation.
  std::shared_ptr<MoveQueue> moves = {};
  /// If set, the host moves with this, in pinned memory, whatever does not go through shared slots.
  MoveKernel host_move = nullptr;
  /// If set, the plan uses their links.
  SharedSlots* slots = nullptr;
  LinkWrapper wrap_link = {};
};

/// The plan must be well formed; its links need not be open yet.
std::shared_ptr<Executable> bind_plan(const Plan& plan, Binding binding, Device& device);

}  // namespace plait
