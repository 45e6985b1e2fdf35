// The methods of tensors and graphs that add collective nodes.

#include <fmt/format.h>

#include <cmath>

#include "apps/library/graph/graph_state.hpp"
#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/inference.hpp"

namespace plait {
namespace {

using detail::Access;
using detail::GraphState;
using Node = ir::CollectiveNode;

ir::Operation operation_for(Node node, const CollectiveOptions& options) {
  node.group = ir::canonical_group(options.group);
  node.name = options.name;
  node.fusion = ir::fusion_numbered(options.fusion);
  node.fusion_id = options.fusion_id;
  return {.kind = ir::Kind::collective, .collective = std::make_shared<Node>(std::move(node))};
}

Tensor apply(const Tensor& input, Node node, const CollectiveOptions& options) {
  ir::Operation operation = operation_for(std::move(node), options);
  operation.inputs = {Access::index_of(input)};
  return build_in(Access::graph_of(input),
                  [&](GraphState& state) { return state.emit(std::move(operation)); });
}

}  // namespace

Tensor Tensor::all_reduce(Op op, const CollectiveOptions& options) const {
  return apply(*this, {.kind = Node::Kind::all_reduce, .reduction = op}, options);
}

Tensor Tensor::reduce(Op op, int root, const CollectiveOptions& options) const {
  return apply(*this, {.kind = Node::Kind::reduce, .reduction = op, .rank = root}, options);
}

Tensor Tensor::broadcast(int root, const CollectiveOptions& options) const {
  return apply(*this, {.kind = Node::Kind::broadcast, .rank = root}, options);
}

Tensor Tensor::all_gather(int ranks, const CollectiveOptions& options) const {
  return apply(*this, {.kind = Node::Kind::all_gather, .ranks = ranks}, options);
}

Tensor Tensor::reduce_scatter(int ranks, Op op, const CollectiveOptions& options) const {
  return apply(*this, {.kind = Node::Kind::reduce_scatter, .reduction = op, .ranks = ranks},
               options);
}

Tensor Tensor::all_to_all(const CollectiveOptions& options) const {
  return apply(*this, {.kind = Node::Kind::all_to_all}, options);
}

Tensor Tensor::all_to_all_v(const Rows& sent, const Rows& received,
                            const CollectiveOptions& options) const {
  return apply(*this,
               {.kind = Node::Kind::all_to_all_v,
                .ranks = static_cast<int>(sent.size()),
                .send_rows = sent,
                .receive_rows = received},
               options);
}

Tensor Tensor::all_to_all_vc(const Rows& rows, int rank, const CollectiveOptions& options) const {
  return apply(*this,
               {.kind = Node::Kind::all_to_all_vc,
                .ranks = static_cast<int>(std::sqrt(rows.size())),
                .rank = rank,
                .send_rows = rows},
               options);
}

std::pair<Tensor, Tensor> Tensor::dispatch(const Tensor& choices, int experts, int ranks,
                                           const Size& room,
                                           const CollectiveOptions& options) const {
  ir::Operation operation =
      operation_for({.kind = Node::Kind::dispatch, .ranks = ranks, .experts = experts}, options);
  operation.inputs = {index_, index_in(*graph_, choices)};
  operation.sizes = {room};
  graph_->edit([&](ir::Graph& graph) {
    for (const ir::Form& form : infer_outputs(graph, operation, {}))
      operation.outputs.push_back(graph.add_tensor(form));
    graph.operations.push_back(operation);
  });
  return {Tensor(graph_, operation.outputs[0]), Tensor(graph_, operation.outputs[1])};
}

Tensor Tensor::combine(const Tensor& choices, const std::optional<Tensor>& weights, int experts,
                       const CollectiveOptions& options) const {
  ir::Operation operation =
      operation_for({.kind = Node::Kind::combine, .experts = experts}, options);
  operation.inputs = {index_, index_in(*graph_, choices)};
  if (weights) operation.inputs.push_back(index_in(*graph_, *weights));
  return build_in(graph_, [&](GraphState& state) { return state.emit(std::move(operation)); });
}

void Graph::send(const Tensor& tensor, int destination, int tag, const CollectiveOptions& options) {
  index_in(*state_, tensor);
  apply(tensor, {.kind = Node::Kind::send, .rank = destination, .tag = tag}, options);
}

Tensor Graph::receive(DataType type, const Sizes& shape, int source, int tag,
                      const CollectiveOptions& options) {
  return build_in(state_, [&](GraphState& state) {
    return state.emit(
        operation_for({.kind = Node::Kind::receive, .rank = source, .tag = tag}, options),
        ir::Form{type, shape});
  });
}

}  // namespace plait
