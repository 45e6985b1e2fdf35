#pragma once

#include <array>
#include <mutex>
#include <vector>

#include "components/dispatcher/graph/instruction.hpp"
#include "components/dispatcher/graph/memory_map.hpp"

namespace plait {

/// The locks that atomic adds share, by storage.
using AddLocks = std::array<std::mutex, 16>;

/// Appends the instructions for these operations. Refuses an operation that no kernel does,
/// and names the pass that would have replaced it.
void translate(const ir::Graph& graph, std::span<const ir::Operation> block,
               const MemoryMap& memory, const TileKernels& kernels, AddLocks& locks,
               std::vector<Instruction>& into);

}  // namespace plait
