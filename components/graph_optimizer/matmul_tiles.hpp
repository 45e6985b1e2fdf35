#pragma once

#include <span>

#include "components/graph_optimizer/chain.hpp"
#include "interfaces/graph/tiling.hpp"

namespace plait {

/// Cuts an extent into even steps of at most about `most`; into a multiple of `sharers` of them, if
/// it is long enough.
Size even_step(const Size& extent, std::int64_t most, std::int64_t unit, std::int64_t sharers = 1);

/// Takes `sums`, the tile at `box` of a product's `result`, through the epilogue, in bands that are
/// no larger than the epilogue's own tiles.
void finish_in_bands(ir::Builder& build, const Surroundings& surroundings, const Chain& epilogue,
                     ir::TensorId result, ir::TensorId sums, const ir::Box& box,
                     std::int64_t band_elements);

/// One; or two if the rows have a name, since few rows are tiled in another way than many.
std::vector<TilingQuestion> matmul_questions(const ir::Graph& graph, const ir::Operation& matmul);

/// Appends the kernels of a group that has `matmul` in it. The rest of the group is its epilogue,
/// which `vector_tile` is for. `cubes` answer the questions.
void expand_matmul(ir::Builder& build, const Surroundings& surroundings,
                   std::span<const ir::Operation> group, const ir::Operation& matmul,
                   std::span<const Tiling> cubes, const Sizes& vector_tile,
                   const ChipProfile& profile);

}  // namespace plait
