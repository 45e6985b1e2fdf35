// Drops the operations that no output depends on, and then the constants that nothing reads. A
// collective stays, since other ranks depend on it.

#include "components/graph_optimizer/pass_list.hpp"

namespace plait {
namespace {

using namespace ir;

void remove_dead_code(Graph& graph, const PassContext& /*context*/) {
  std::vector<bool> needed(graph.storages.size());
  for (const StorageId output : graph.ports(Role::output)) needed[output] = true;
  std::vector<Operation> kept;
  for (auto operation = graph.operations.rbegin(); operation != graph.operations.rend();
       ++operation) {
    if (!needed[graph.root_of(operation->output())] && !operation->is_collective()) continue;
    for (const TensorId input : operation->inputs) needed[graph.root_of(input)] = true;
    kept.push_back(std::move(*operation));
  }
  std::ranges::reverse(kept);
  graph.operations = std::move(kept);
  for (StorageId id = 0; id < graph.storages.size(); ++id) {
    if (graph.storages[id].role != Role::constant || needed[id]) continue;
    graph.storages[id].role = Role::internal;
    graph.storages[id].data.reset();
  }
}

}  // namespace

const Pass passes::dead_code{.name = "dead_code", .run = remove_dead_code};

}  // namespace plait
