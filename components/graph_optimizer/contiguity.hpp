#pragma once

#include <optional>
#include <span>

#include "interfaces/graph/graph.hpp"

namespace plait {

/// For assembles from one storage into one tensor: where in that tensor the whole storage can be
/// laid, so that they cost nothing. Their inputs must cover it exactly, and all move by the same
/// shift.
std::optional<Sizes> common_shift(const ir::Graph& graph,
                                  std::span<const ir::Operation* const> assembles);

}  // namespace plait
