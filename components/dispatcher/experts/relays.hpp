#pragma once

// A token reaches its experts in at most two hops. In each other server, its rank has a *relay*:
// the rank at the same place there. A token crosses to that relay once, and the relay hands it to
// those of its *neighbours*, the ranks of its server, whose experts were chosen. The ranks that a
// relay serves are its *clients*. In its own server a rank is its own relay. Results go back the
// same way, and are summed before each hop.

#include <cstddef>
#include <vector>

#include "interfaces/collective/topology.hpp"

namespace plait::experts {

/// One rank's view.
struct Relays {
  struct Seat {
    std::size_t server = 0;
    /// Among the server's ranks, in their order.
    std::size_t place = 0;
  };

  /// A rank, and its index in some list.
  struct Peer {
    std::size_t index;
    int rank;
  };

  /// With `as_one_server`, every rank is a neighbour.
  Relays(const Topology& topology, int own_rank, bool as_one_server);

  [[nodiscard]] std::size_t place_count() const { return neighbours.size() + 1; }
  [[nodiscard]] std::size_t server_count() const { return relays.size() + 1; }
  /// The other ranks that it has links to, sorted.
  [[nodiscard]] std::vector<int> peers() const;

  int rank;
  /// By rank.
  std::vector<Seat> seats;
  Seat own;
  // None of these has this rank itself. Their indices are places, servers, and their own.
  std::vector<Peer> neighbours;
  std::vector<Peer> relays;
  std::vector<Peer> clients;
};

}  // namespace plait::experts
