#pragma once

#include <cstdint>
#include <vector>

#include "interfaces/collective/plan.hpp"
#include "interfaces/collective/topology.hpp"

namespace plait {

/// The calls of `Stage`, in the order in which they take effect within a step.
enum class Verb : std::uint8_t { copy_in, send, contribute, receive, accumulate };

/// One call of an algorithm on its `Stage`, for one slice, in the communicator's ranks.
struct Action {
  /// Counts the steps in which this rank does something.
  std::uint32_t step = 0;
  /// In an all-to-all, those beyond the call's own are of blocks that this rank passes on.
  std::uint32_t slice = 0;
  int peer = 0;
  Verb verb = Verb::send;
  std::uint8_t level = 0;
  /// In the phase that finishes the reduction.
  bool on_top = false;

  [[nodiscard]] bool is_incoming() const { return verb >= Verb::receive; }
  [[nodiscard]] bool is_outgoing() const { return verb != Verb::copy_in && !is_incoming(); }
};

/// All that one rank does, step by step.
using Script = std::vector<Action>;

/// What a well-formed plan says of its rank's traffic. A task that forwards what it receives does
/// both in its one step, and a peer's level is the lowest that joins the two ranks.
Script script_of_plan(const Plan& plan, const Topology& topology, int rank);

}  // namespace plait
