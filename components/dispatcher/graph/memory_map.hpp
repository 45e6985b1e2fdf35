#pragma once

#include <vector>

#include "components/dispatcher/graph/host_program.hpp"

namespace plait {

/// Where a graph's storages in DDR lie while it runs. The internal ones share a *workspace*, which
/// is as large as each run's sizes need.
struct MemoryMap {
  using Register = ir::Formulas::Register;

  /// Each starts at a multiple of `line_bytes`.
  MemoryMap(const ir::Graph& graph, const HostProgram& program, ir::Formulas& formulas,
            std::int64_t line_bytes);

  /// Each storage in the workspace, and its offset in bytes.
  std::vector<std::pair<ir::StorageId, Register>> places;
  /// The same, for the second copies of those that alternate.
  std::vector<std::pair<ir::StorageId, Register>> second_places;
  Register workspace_bytes;
};

}  // namespace plait
