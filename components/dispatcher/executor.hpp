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

/// What a group's plans share on a device that does not move inline.
struct MoveQueue {
  /// A link's room may move before the device has written it. So an outgoing frame is made in one
  /// of these slots of the host's memory, and copied from there.
  static constexpr std::size_t slots = 4;

  MoveQueue(Device& device, std::size_t frame_bytes)
      : staging(slots * frame_bytes), queue(device.make_queue()) {}

  std::vector<std::byte> staging;
  std::unique_ptr<Queue> queue;
};

struct Binding {
  std::shared_ptr<Group> group;
  /// At least the plan's slots, in the device's memory.
  std::shared_ptr<void> scratch;
  DataType type;
  Op op;
  /// The one that the plan names.
  std::shared_ptr<const Codec> codec = {};
  /// Needed unless the device has an `inline_move` for the type and operation.
  std::shared_ptr<MoveQueue> moves = {};
  /// If set, it is asked once for each peer what to use in place of the group's link.
  std::function<Link*(Link& link, int peer)> wrap_link = {};
};

/// The plan must be well formed; its links need not be open yet.
std::shared_ptr<Executable> bind_plan(const Plan& plan, Binding binding, Device& device);

}  // namespace plait
