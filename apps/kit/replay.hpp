#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bus/recording/recording.hpp"
#include "bus/registry.hpp"

namespace plait::kit {

struct Replay {
  /// The requests whose answers were compared.
  int compared = 0;
  /// Those that name an object which a recording cannot hold, such as a graph's collective.
  int skipped = 0;
  /// A line for each answer that differs, and for each question that the recording cannot answer.
  std::vector<std::string> differences;
};

/// Plays all others' side of a recording to the actor `component` of `parts`. It runs alone, on a
/// stepped bus with the recording's clock and a network in memory, so it has no peers.
///
/// Handles count as equal unless they are graphs, which must be the same.
Replay replay(const Recording& recording, std::string_view component, const Registry& parts);

}  // namespace plait::kit
