#pragma once

// An all-gather or an all-to-all works through all its slices at once, from their starts to their
// ends. A *band* is a kernel that uses only some of the call's buffer, and so can run beside it.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "interfaces/graph/graph.hpp"

namespace plait {

using Stages = std::span<const std::span<const ir::Operation>>;

/// One task's bands.
struct BandStages {
  /// All that write its input, or none. The task has no edge from them.
  std::vector<std::uint32_t> writers;
  /// Each counts the task among its predecessors, but is not among its successors.
  std::vector<std::uint32_t> readers;
};

/// Whether the task can begin before these writers of its input have all ended.
bool are_writing_bands(const ir::Graph& graph, const ir::Operation& task, Stages stages,
                       std::span<const std::uint32_t> writers);
/// Whether the stage reads only some of the task's result.
bool is_reading_band(const ir::Graph& graph, const ir::Operation& task,
                     std::span<const ir::Operation> stage);

/// Where the bands lie for a plan that cuts each block into `parts` slices.
struct BandPlaces {
  struct Band {
    std::uint32_t stage = 0;
    /// Into a slice: where a writer begins, or where a reader ends.
    std::size_t bytes = 0;
  };

  BandPlaces() = default;
  BandPlaces(const ir::Graph& graph, const ir::Operation& task, Stages stages,
             const BandStages& bands, std::uint32_t parts);

  // By rising bytes.
  std::vector<Band> writers;
  std::vector<Band> readers;
  /// Those that need not come before the call's start or after its end.
  std::size_t overlapping = 0;
};

}  // namespace plait
