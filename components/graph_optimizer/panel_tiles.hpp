#pragma once

#include "components/graph_optimizer/chain.hpp"
#include "interfaces/graph/tiling.hpp"

namespace plait {

/// Appends the kernel for a group whose product has a packed weight.
void expand_panel_product(ir::Builder& build, const Surroundings& surroundings,
                          std::span<const ir::Operation> group, const ir::Operation& product,
                          const Sizes& vector_tile, int cores);

}  // namespace plait
