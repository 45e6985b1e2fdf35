#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "components/collective_planner/recipe.hpp"
#include "interfaces/collective/analysis/script.hpp"

namespace plait {

/// One member's place in a group.
struct GroupSeat {
  int size = 1;
  int me = 0;
  /// The member on the way to or from the collective's root, or -1.
  int root = -1;
  /// Of each member; empty if they are all on one.
  std::span<const int> sockets = {};

  [[nodiscard]] int wrap(int member) const {
    const int rest = member % size;
    return rest < 0 ? rest + size : rest;
  }
  [[nodiscard]] int socket_of(int member) const {
    return sockets.empty() ? 0 : sockets[wrap(member)];
  }
};

/// One call of an algorithm on its `Stage`. The member and the block are below the group's size.
struct StageCall {
  std::uint32_t step;
  Verb verb;
  int member;
  Share share;

  [[nodiscard]] bool is_incoming() const { return verb >= Verb::receive; }
};

/// Runs the phase's algorithm for one member, and reports each call. A group of one member has
/// nothing to do, nor has one without the root in a phase that needs it.
void trace(const Phase& phase, const GroupSeat& seat,
           const std::function<void(const StageCall&)>& note);

}  // namespace plait
