#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "interfaces/graph/graph.hpp"

namespace plait {

/// A graph's blocks, and which must wait for which.
///
/// The first nodes are the blocks; a task is one too. The others are *joins*, which do nothing: one
/// stands between all the writers of a tensor and all its readers, so that the edges grow only as
/// the blocks do.
struct BlockOrder {
  /// With `deterministic`, atomic adds to one storage keep their order.
  BlockOrder(const ir::Graph& graph, bool deterministic);

  [[nodiscard]] bool is_task(std::uint32_t block) const { return blocks[block][0].is_collective(); }

  std::vector<std::span<const ir::Operation>> blocks;
  /// By node.
  std::vector<std::vector<std::uint32_t>> successors;
  std::vector<std::uint32_t> predecessor_counts;
};

}  // namespace plait
