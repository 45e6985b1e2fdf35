#pragma once

#include <map>
#include <memory>
#include <span>

#include "interfaces/collective/obstacles.hpp"
#include "interfaces/device/device.hpp"

namespace plait {

/// Links for a group's collectives whose frames lie in a device's memory, where only queues can use
/// them. A rank writes its own *slots*, of which it has four for each peer, and the peer's device
/// reads them there. The group's link carries a frame's signature and size, and a note says how
/// many have been released. One thread at a time uses it, and the links to its peers are open.
class SharedSlots {
 public:
  /// A move can have a source and a destination for each rank.
  static constexpr int most_ranks = 64;

  SharedSlots(std::shared_ptr<Group> group, Device& device);
  ~SharedSlots();

  /// The same on all ranks that have been introduced.
  [[nodiscard]] std::size_t frame_bytes() const { return frame_bytes_; }

  /// Swaps keys with those peers that do not know this rank yet, and which all do the same in this
  /// call. It is asked again until it says yes.
  bool introduce(std::span<const int> peers, const Signature& call);
  void request_wake(std::span<const int> peers, Obstacles& obstacles);
  /// Null if the introduction has failed.
  Link* link_to(int peer);

  /// For that many segments, or null if the device has no room.
  std::shared_ptr<void> scratch_for(std::size_t segments);

  /// A vote has found that some rank cannot use them.
  bool is_given_up = false;

 private:
  class SlotLink;
  struct Peer {
    bool has_told = false;
    bool has_heard = false;
    std::unique_ptr<SlotLink> link;
  };

  [[nodiscard]] std::size_t all_bytes() const;
  void tell(int rank, Peer& peer, const Signature& call);
  void hear(int rank, Peer& peer, const Signature& call);

  std::shared_ptr<Group> group_;
  Device& device_;
  std::size_t frame_bytes_;
  std::shared_ptr<void> memory_;
  MemoryKey key_{};
  std::map<int, Peer> peers_;
  std::shared_ptr<void> scratch_;
  std::size_t scratch_segments_ = 0;
};

}  // namespace plait
