// In tuning mode, gives each gradient that a split would govern a second reader, ahead of its
// all-reduce, which notes the time.

#include <set>
#include <utility>

#include "components/graph_optimizer/pass_list.hpp"
#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/inference.hpp"

namespace plait {
namespace {

using namespace ir;

void trace_gradients(Graph& graph, const PassContext& context) {
  if (!context.fusion.is_tuning) return;
  std::set<std::size_t> traced;
  for (const GradientList& list : gradients_of(graph))
    traced.insert(list.operations.begin(), list.operations.end());
  for (std::size_t time = 0; Operation & operation : std::exchange(graph.operations, {})) {
    if (traced.contains(time++)) {
      Operation trace = operation;
      CollectiveNode& node = edit_node(trace);
      node.kind = CollectiveNode::Kind::trace;
      node.name = trace_name(operation);
      emit(graph, std::move(trace));
    }
    graph.operations.push_back(std::move(operation));
  }
}

}  // namespace

const Pass passes::gradient_traces{.name = "gradient_traces", .run = trace_gradients};

}  // namespace plait
