#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "components/dispatcher/graph/bands.hpp"
#include "interfaces/graph/graph.hpp"

namespace plait {

/// A graph's *stages*, which are its kernels and its tasks, and which must wait for which.
///
/// The first nodes are the stages. The others are *joins*, which do nothing: one stands between all
/// the writers of a tensor and all its readers, so that the edges grow only as the stages do.
struct StageOrder {
  /// With `deterministic`, atomic adds to one storage keep their order.
  StageOrder(const ir::Graph& graph, bool deterministic);

  [[nodiscard]] bool is_task(std::uint32_t stage) const { return task_flags[stage]; }

  std::vector<std::span<const ir::Operation>> stages;
  /// By stage. A run would find the operations themselves in no cache.
  std::vector<bool> task_flags;
  /// By node.
  std::vector<std::vector<std::uint32_t>> successors;
  std::vector<std::uint32_t> predecessor_counts;
  /// By stage, for the tasks that have any.
  std::map<std::uint32_t, BandStages> bands;

 private:
  // Each says whether it has taken the place of an edge.
  bool add_writing_bands(const ir::Graph& graph, std::uint32_t task, ir::StorageId root,
                         std::span<const std::uint32_t> writers);
  bool add_reading_band(const ir::Graph& graph, std::uint32_t writer, ir::StorageId root,
                        std::uint32_t stage);
};

}  // namespace plait
