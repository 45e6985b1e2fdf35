#pragma once

#include <vector>

#include "interfaces/graph/formulas.hpp"
#include "interfaces/graph/graph.hpp"

namespace plait {

/// Where a graph's storages in DDR lie while it runs. The internal ones share a *workspace*, which
/// is as large as each run's sizes need.
struct MemoryMap {
  using Register = ir::Formulas::Register;

  MemoryMap(const ir::Graph& graph, ir::Formulas& formulas);

  /// Each storage in the workspace, and its offset in bytes.
  std::vector<std::pair<ir::StorageId, Register>> places;
  Register workspace_bytes;
};

}  // namespace plait
