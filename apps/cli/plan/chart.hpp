#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "interfaces/collective/analysis/outline.hpp"

namespace plait {

/// Who sends what to whom in each step of a collective, with all ranks' steps on one scale.
struct PlanChart {
  /// Stands for all the ranks that have no row.
  static constexpr int others = -1;

  /// All that one rank sends to another in one step.
  struct Arrow {
    int from;
    int to;
    std::uint32_t sent_in;
    /// Never before `sent_in`.
    std::uint32_t received_in;
    int level;
    bool reduces;
    std::uint64_t bytes;
  };

  /// Server by server, each in ring order. Of a large job, only the ranks around one.
  std::vector<int> rows;
  std::uint32_t steps = 0;
  std::vector<Arrow> arrows;
};

PlanChart chart_plan(const Topology& topology, int rank_of_interest, const SliceLengths& lengths,
                     const std::function<Script(int rank)>& script_of);

}  // namespace plait
