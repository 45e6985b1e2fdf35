// In tuning mode, replaces each collective by plain operations, so that one process can run the
// graph with no peers. They need no stream and no workspace.

#include <utility>

#include "components/graph_optimizer/pass_list.hpp"
#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/operator.hpp"

namespace plait {
namespace {

using namespace ir;

using enum CollectiveNode::Kind;

/// Each rank's rows follow the valid ones of the rank before, so a batched input has no fixed
/// places. Then all are the input's first row.
Operation repeating(Graph& graph, const Operation& gather) {
  const TensorId input = gather.inputs[0];
  if (graph.tensors[input].valid.empty()) {
    return {.kind = Kind::call,
            .inputs = std::vector<TensorId>(gather.collective->ranks, input),
            .call = std::make_shared<ir::Invocation>(operator_named(builtin_operators(), "concat"),
                                                     Attributes())};
  }
  Alias first_row = layout_of(graph, input);
  first_row.strides[0] = 0;
  return {.inputs = {add_alias(graph, graph.form_of(gather.output()), first_row)}};
}

/// As if all ranks had this one's number of tokens, and chose all experts equally often.
Operation even_counts(const Graph& graph, const Operation& node) {
  const TensorId counts = node.outputs[1];
  const Size rows = Size::min(count_of(graph.form_of(node.inputs[1])), node.sizes[0]);
  return {.kind = Kind::iota,
          .outputs = {counts},
          .sizes = {rows / graph.tensors[counts].shape[0], 0},
          .on_pieces = node.on_pieces};
}

void append_stand_in(Graph& graph, const Operation& collective) {
  const TensorId result = collective.output();
  const Form form = graph.form_of(result);
  const Sizes zeros(form.shape.size());
  Operation stand_in{.inputs = collective.inputs};
  switch (collective.collective->kind) {
    case all_reduce:
    case reduce:
    case broadcast:
      break;
    case reduce_scatter:
      stand_in.kind = Kind::view;
      break;
    case all_gather:
      stand_in = repeating(graph, collective);
      break;
    case dispatch:
      graph.operations.push_back(even_counts(graph, collective));
      [[fallthrough]];
    case combine:
    case all_to_all:
    case all_to_all_v:
    case all_to_all_vc:
      stand_in.inputs = {
          add_alias(graph, form, {graph.root_of(graph.add_filled({form.type}, {1, 1})), 0, zeros})};
      break;
    case send:
      return;
    case receive:
      stand_in.kind = Kind::zero;
      // Nothing may read a workspace that is unwritten. An output gets a writer of no elements.
      if (graph.storages[graph.root_of(result)].role == Role::internal) break;
      stand_in.outputs = {add_alias(graph, {form.type, {0}}, {graph.root_of(result), 0, {1}})};
      return graph.operations.push_back(stand_in);
    case trace:
      stand_in = collective;
  }
  stand_in.outputs = {result};
  stand_in.on_pieces = collective.on_pieces;
  graph.operations.push_back(std::move(stand_in));
}

void insert_stand_ins(Graph& graph, const PassContext& context) {
  if (!context.fusion.is_tuning) return;
  for (Operation& operation : std::exchange(graph.operations, {})) {
    if (operation.collective) {
      append_stand_in(graph, operation);
    } else {
      graph.operations.push_back(std::move(operation));
    }
  }
}

}  // namespace

const Pass passes::stand_ins{.name = "stand_ins", .run = insert_stand_ins};

}  // namespace plait
