#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "interfaces/collective/link.hpp"

namespace plait {

/// Level 0 joins the ranks of a server, level 1 the servers of a super pod, level 2 the super pods.
inline constexpr std::size_t level_count = 3;

/// What moving data on a level costs one rank.
struct LevelCost {
  double latency_us = 0;     ///< From a send to its receive.
  double message_us = 0;     ///< Of the rank's own time, for each peer that it sends to or hears.
  double bandwidth_gbs = 1;  ///< In each direction.
};

/// Who is where. All ranks of a communicator have the same one.
struct Topology {
  /// Its ranks, in ring order.
  using Server = std::vector<int>;
  using SuperPod = std::vector<Server>;

  std::vector<SuperPod> super_pods;
  std::array<LevelCost, level_count> costs{};
  /// The slowest kind of link that each level may use.
  std::array<LinkKind, level_count> links{LinkKind::shared_memory, LinkKind::tcp, LinkKind::tcp};
  /// Some machine has more of the ranks than cores for them.
  bool crowded = false;
  /// The level inside a server: for each rank, which of its server's sockets it runs on, counted in
  /// the order of their lowest ranks. On a server with one socket, NUMA nodes count as sockets.
  /// Empty if no server is divided.
  std::vector<int> sockets = {};
  /// What all the ranks of a server can move between its sockets together.
  double socket_bandwidth_gbs = 0;

  /// Server by server.
  [[nodiscard]] std::vector<int> ranks() const;
  [[nodiscard]] int size() const;
  [[nodiscard]] int server_count() const;
  [[nodiscard]] int largest_server() const;
  [[nodiscard]] int socket_of(int rank) const { return sockets.empty() ? 0 : sockets[rank]; }
  /// Of the server that has the most.
  [[nodiscard]] int socket_count() const;
};

}  // namespace plait
