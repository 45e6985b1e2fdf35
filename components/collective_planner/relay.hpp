#pragma once

// In an all-to-all through the levels, a block goes by way of other ranks, which *relay* it. On
// each level it moves to the member that holds its receiver's coordinate there. So one message
// between two servers has the blocks of all the sending server's ranks.

#include <array>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "interfaces/collective/topology.hpp"

namespace plait {

/// The most blocks that any rank has before each level, and at the end.
using RelayLoads = std::array<std::uint64_t, level_count + 1>;
RelayLoads relay_loads(const Topology& topology);

/// One rank's names for the blocks that it handles.
class Relay {
 public:
  /// The rank is in `server` of `pod`. The topology must outlive this.
  Relay(const Topology& topology, int rank, int pod, int server);

  /// The ranks whose blocks a member of this rank's group has, when the level's turn comes.
  [[nodiscard]] const std::vector<int>& senders(int level, int member) const {
    return senders_[level][member];
  }

  /// A block of the input is named by its receiver, and one of the output by its sender. All others
  /// get numbers above the ranks'.
  std::uint32_t name_of(int sender, int receiver);

  /// Unlike the name, this is the same on all ranks.
  [[nodiscard]] std::uint64_t serial_of(int sender, int receiver) const {
    return (static_cast<std::uint64_t>(sender) * ranks_) + receiver;
  }

 private:
  int rank_;
  std::uint32_t ranks_;
  std::array<std::vector<std::vector<int>>, level_count> senders_;
  std::unordered_map<std::uint64_t, std::uint32_t> names_;
};

}  // namespace plait
