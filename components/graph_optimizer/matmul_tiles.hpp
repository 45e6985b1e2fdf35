#pragma once

#include <span>

#include "components/graph_optimizer/chain.hpp"
#include "interfaces/graph/tiling.hpp"

namespace plait {

/// One; or two if the rows have a name, since few rows are tiled in another way than many.
std::vector<TilingQuestion> matmul_questions(const ir::Graph& graph, const ir::Operation& matmul);

/// Appends the kernels of a group that has `matmul` in it. The rest of the group is its epilogue,
/// which `vector_tile` is for. `cubes` answer the questions.
void expand_matmul(ir::Builder& build, const Surroundings& surroundings,
                   std::span<const ir::Operation> group, const ir::Operation& matmul,
                   std::span<const Tiling> cubes, const Sizes& vector_tile,
                   const ChipProfile& profile);

}  // namespace plait
