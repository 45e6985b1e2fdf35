#pragma once

#include "components/graph_optimizer/chain.hpp"

namespace plait {

/// Appends the kernels of a group that ends with its only reduction. A tile need not have all of
/// the folded axis.
void expand_reduction(ir::Builder& build, const Surroundings& surroundings,
                      std::span<const ir::Operation> group, Sizes tile);

}  // namespace plait
