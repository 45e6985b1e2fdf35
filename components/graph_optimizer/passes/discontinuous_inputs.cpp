// Sees to it that the assembles within one memory space can cost nothing: that each source storage
// can be laid inside its destination. If one cannot, every input of that destination is copied
// first.

#include <map>
#include <set>
#include <utility>

#include "components/graph_optimizer/contiguity.hpp"
#include "components/graph_optimizer/pass_list.hpp"
#include "interfaces/graph/scopes.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait {
namespace {

using namespace ir;

/// What stands in the way. The run and the post-check both go by this.
struct Faults {
  /// In DDR, between a view and an assemble. It would be copied within DDR, which no chip's core
  /// can do.
  std::set<TensorId> to_move;
  /// Assembles, by their index.
  std::set<std::size_t> to_copy;
};

Faults find_faults(const Graph& graph) {
  std::map<TensorId, std::map<StorageId, std::vector<const Operation*>>> by_destination;
  for (const Operation& operation : graph.operations) {
    if (operation.kind != Kind::assemble) continue;
    if (!operation.offset) refuse("an assemble has no offset");
    if (!operation.atomic &&
        graph.space_of(operation.inputs[0]) == graph.space_of(operation.output()))
      by_destination[operation.output()][graph.tensors[operation.inputs[0]].storage].push_back(
          &operation);
  }
  Faults faults;
  if (by_destination.empty()) return faults;
  const std::vector<Usage> usage = usage_of(graph);
  for (auto& [destination, sources] : by_destination) {
    std::erase_if(sources, [&](const auto& source) {
      const TensorId input = source.second[0]->inputs[0];
      const bool moves = graph.space_of(input) == Space::ddr && is_value(graph, usage, input) &&
                         graph.operations[usage[source.first].first_write].kind == Kind::view;
      if (moves) faults.to_move.insert(input);
      return moves;
    });
    if (std::ranges::all_of(sources, [&](const auto& source) {
          return common_shift(graph, source.second).has_value();
        }))
      continue;
    for (const auto& source : sources) {
      for (const Operation* assemble : source.second)
        faults.to_copy.insert(assemble - graph.operations.data());
    }
  }
  return faults;
}

void copy_discontinuous_inputs(Graph& graph, const PassContext& /*context*/) {
  const Faults faults = find_faults(graph);
  for (const TensorId tensor : faults.to_move) graph.storage_of(tensor).space = Space::ub;
  if (faults.to_copy.empty()) return;
  const Scopes scopes(graph);
  for (std::size_t index = 0; Operation & operation : std::exchange(graph.operations, {})) {
    if (faults.to_copy.contains(index++)) {
      const Form form = graph.form_of(operation.inputs[0]);
      const Sizes origin(form.shape.size());
      const Space space = graph.space_of(operation.inputs[0]);
      const TensorId tile = graph.add_tensor(form, Space::ub);
      graph.operations.push_back(
          {.kind = Kind::view, .inputs = operation.inputs, .outputs = {tile}, .offset = origin});
      operation.inputs = {tile};
      // All points of a grid would share a fresh storage in DDR. The tile serves as well.
      if (space != Space::ddr || !scopes.repeats(static_cast<int>(index) - 1)) {
        operation.inputs = {graph.add_tensor(form, space)};
        graph.operations.push_back({.kind = Kind::assemble,
                                    .inputs = {tile},
                                    .outputs = operation.inputs,
                                    .offset = origin});
      }
    }
    graph.operations.push_back(std::move(operation));
  }
}

void check_inputs_are_continuous(const Graph& graph) {
  const Faults faults = find_faults(graph);
  if (!faults.to_move.empty()) refuse("a tensor between a view and an assemble is in DDR");
  if (!faults.to_copy.empty())
    refuse("an assemble's source storage cannot be laid inside its destination");
}

}  // namespace

const Pass passes::discontinuous_inputs{.name = "discontinuous_inputs",
                                        .run = copy_discontinuous_inputs,
                                        .post_check = check_inputs_are_continuous};

}  // namespace plait
