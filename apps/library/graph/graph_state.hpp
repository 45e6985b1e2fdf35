#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "apps/library/access.hpp"
#include "interfaces/graph/operator.hpp"

namespace plait::detail {

struct GraphState {
  /// Shared with compiled graphs, so it is copied before it is changed.
  std::shared_ptr<ir::Graph> shared = std::make_shared<ir::Graph>();
  ir::TileWishes wishes = {};
  Operators operators = builtin_operators();
  /// By type and bits, so that equal expressions have equal inputs.
  std::map<std::pair<DataType, std::uint64_t>, ir::TensorId> numbers = {};

  [[nodiscard]] const ir::Graph& graph() const { return *shared; }

  /// Runs `change(graph)`, which may only append, and takes that back if it throws.
  template <class Change>
  auto edit(Change change) {
    if (shared.use_count() > 1) shared = std::make_shared<ir::Graph>(*shared);
    const std::array sizes{shared->storages.size(), shared->tensors.size(),
                           shared->operations.size(), shared->conditions.size()};
    try {
      return change(*shared);
    } catch (...) {
      shared->storages.resize(sizes[0]);
      shared->tensors.resize(sizes[1]);
      shared->operations.resize(sizes[2]);
      shared->conditions.resize(sizes[3]);
      std::erase_if(numbers, [&](const auto& number) { return number.second >= sizes[1]; });
      throw;
    }
  }

  /// Inside `edit`: appends the operation, with the user's wishes for tiles.
  ir::TensorId emit(ir::Operation operation, const std::optional<ir::Form>& declared = {});
};

/// Runs `build(state)` as an edit of the graph, and returns the tensor that it gives.
template <class Build>
Tensor build_in(const std::shared_ptr<GraphState>& state, Build build) {
  return Access::tensor(state, state->edit([&](ir::Graph& /*graph*/) { return build(*state); }));
}

/// The tensor's index. Refuses a tensor of another graph.
ir::TensorId index_in(const GraphState& state, const Tensor& tensor);

/// Counts a negative axis from the last.
std::int64_t axis_of(int axis, const Sizes& shape);

/// The graph itself, or a copy with the shapes and valid shapes that its file has left out.
std::shared_ptr<const ir::Graph> with_shapes(const GraphState& state);

Graph load_graph(const std::filesystem::path& path, Operators operators);

/// A graph whose parts have been checked.
Graph make_graph(std::shared_ptr<ir::Graph> graph);

}  // namespace plait::detail
