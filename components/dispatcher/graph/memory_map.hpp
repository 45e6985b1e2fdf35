#pragma once

#include <vector>

#include "components/dispatcher/graph/instruction.hpp"
#include "interfaces/graph/graph.hpp"

namespace plait {

/// Where a graph's storages lie while it runs.
struct MemoryMap {
  /// A thread's bases, in this order. The inputs follow, and then the outputs.
  static constexpr std::uint32_t absolute = 0;
  static constexpr std::uint32_t scratch = 1;
  static constexpr std::uint32_t workspace = 2;
  static constexpr std::uint32_t first_port = 3;

  /// Constants stay in the graph, which must outlive the map.
  MemoryMap(const ir::Graph& graph, const TileKernels& kernels);

  /// A smaller batch comes in smaller buffers, and a graph from a file may not respect that. This
  /// refuses `bytes` from a base that is a port with fewer.
  static void check_reach(std::uint32_t base, std::int64_t bytes,
                          std::span<const std::int64_t> port_bytes, std::int64_t batch);

  /// By storage, for those that are no aliases.
  std::vector<Instruction::Place> places;
  std::uint32_t base_count = first_port;
  std::int64_t scratch_bytes = 0;
  std::int64_t workspace_bytes = 0;
};

}  // namespace plait
