#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "apps/library/access.hpp"
#include "apps/library/kernel/recording.hpp"
#include "interfaces/graph/operator.hpp"

namespace plait::detail {

struct GraphState {
  /// Shared with compiled graphs, so it is copied before it is changed.
  std::shared_ptr<ir::Graph> shared = std::make_shared<ir::Graph>();
  ir::TileWishes wishes = {};
  Operators operators = builtin_operators();
  /// By type and bits, so that equal expressions have equal inputs.
  std::map<std::pair<DataType, std::uint64_t>, ir::TensorId> numbers = {};
  /// While a kernel is recorded into the graph.
  std::shared_ptr<Recording> recording = {};
  /// What square brackets have copied, with whether NumPy would have given a view.
  std::map<ir::StorageId, bool> indexed_copies = {};
  /// By tensor: it was made in a kernel, a loop or a branch that has ended.
  std::vector<bool> has_expired = {};
  /// Of the operations that are added outside kernels.
  std::string label = {};

  [[nodiscard]] const ir::Graph& graph() const { return *shared; }
  ir::Graph& own_graph() {
    if (shared.use_count() > 1) shared = std::make_shared<ir::Graph>(*shared);
    return *shared;
  }

  /// Runs `change(graph)`, which may only append, and takes that back if it throws.
  template <class Change>
  auto edit(Change change) {
    const Checkpoint before = checkpoint();
    try {
      if constexpr (std::is_void_v<std::invoke_result_t<Change, ir::Graph&>>) {
        change(own_graph());
        adopt_appended(*this, before.operations, before.storages, before.conditions);
      } else {
        auto result = change(own_graph());
        adopt_appended(*this, before.operations, before.storages, before.conditions);
        return result;
      }
    } catch (...) {
      go_back_to(before);
      throw;
    }
  }

  /// Inside `edit`: appends the operation, with the user's wishes for tiles. In a kernel, what only
  /// rearranges gives a window where it can.
  ir::TensorId emit(ir::Operation operation, const std::optional<ir::Form>& declared = {});
  /// Inside `edit`: a tensor that lies there, in the memory of `source`.
  ir::TensorId add_window(ir::TensorId source, const ir::Form& form, ir::Alias layout);

 private:
  struct Checkpoint {
    std::size_t storages;
    std::size_t tensors;
    std::size_t operations;
    std::size_t conditions;
    std::size_t scopes;
    int repeating;
  };

  [[nodiscard]] Checkpoint checkpoint() const;
  void go_back_to(const Checkpoint& before);
};

/// Runs `build(state)` as an edit of the graph, and returns the tensor that it gives.
template <class Build>
Tensor build_in(const std::shared_ptr<GraphState>& state, Build build) {
  return Access::tensor(state, state->edit([&](ir::Graph& /*graph*/) { return build(*state); }));
}

/// The tensor's index. Refuses a tensor of another graph.
ir::TensorId index_in(const GraphState& state, const Tensor& tensor);

/// Refuses a tensor to which a write would be lost, or is not allowed.
void require_writable(const GraphState& state, ir::TensorId tensor, std::string_view writer);

/// Whether the tensor is a kernel's bool, or comes from comparisons by way of logic and moves
/// alone.
bool holds_truths(const GraphState& state, ir::TensorId tensor);

/// Counts a negative axis from the last.
std::int64_t axis_of(int axis, const Sizes& shape);

/// The graph itself, or a copy with the shapes and valid shapes that its file has left out.
std::shared_ptr<const ir::Graph> with_shapes(const GraphState& state);

Graph load_graph(const std::filesystem::path& path, Operators operators);

/// A graph whose parts have been checked.
Graph make_graph(std::shared_ptr<ir::Graph> graph);

}  // namespace plait::detail
