#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "interfaces/collective/group.hpp"

namespace plait {

/// The peers that blocked work is waiting for.
class Obstacles {
 public:
  /// Unless `is_ready()`, notes the peer and has the link ring when it moves.
  template <class Condition>
  void await(Link& link, int peer, Condition is_ready) {
    if (is_ready()) return;
    link.request_wake();
    // In this order: a peer may do what we wait for and then close.
    const bool closed = link.closed();
    if (is_ready()) return;
    note(peer);
    if (closed) gone = peer;
  }

  /// The same for a link that is not open yet. The group rings when it is.
  void await_opening(const Group& group, Lane lane, int peer) {
    const bool left = group.has_left(peer);
    if (group.link(lane, peer) != nullptr) return;
    note(peer);
    if (left) gone = peer;
  }

  /// The first few.
  [[nodiscard]] std::span<const int> awaited() const { return std::span(awaited_).first(count_); }

  /// One that will never answer, since it has left or its link has ended; otherwise -1.
  int gone = -1;

 private:
  void note(int peer) {
    if (count_ < awaited_.size() && std::ranges::count(awaited(), peer) == 0)
      awaited_[count_++] = peer;
  }

  std::array<int, 8> awaited_{};
  std::size_t count_ = 0;
};

}  // namespace plait
