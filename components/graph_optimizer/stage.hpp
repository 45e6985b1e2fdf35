#pragma once

#include <fmt/format.h>

#include "components/graph_optimizer/chain.hpp"

namespace plait {

/// `emit(box)` for each tile, of about `operations` each. They all get a group of their own.
template <class Emit>
void add_stage(ir::Graph& graph, const Shape& shape, const Shape& tile, double operations,
               Emit emit) {
  const std::size_t first = graph.operations.size();
  if (static_cast<double>(first) +
          (operations * static_cast<double>(ir::count_tiles(shape, tile))) >
      ir::most_operations)
    ir::refuse(
        fmt::format("tiles of {} on {} take the graph past {} operations; it needs larger tiles, "
                    "or fewer matrices",
                    ir::describe(tile), ir::describe(shape), ir::most_operations));
  ir::for_each_tile(shape, tile, emit);
  for (ir::Operation& operation : std::span(graph.operations).subspan(first))
    operation.group = static_cast<std::int32_t>(first);
}

inline void expand_chain(ir::Graph& graph, const Chain& chain, const Shape& tile) {
  const std::size_t operations =
      chain.inputs.size() + chain.operations.size() + chain.results.size();
  add_stage(graph, chain.shape, tile, static_cast<double>(operations),
            [&](const ir::Box& box) { chain.emit(graph, box); });
}

}  // namespace plait
