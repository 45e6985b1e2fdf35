// Has each operator spell itself out, so that later passes know only elementwise operations,
// reductions of one kept axis, matmuls, gathers, copies and kernels; and for a CPU, products with
// packed weights. 16-bit floats are summed in fp32.

#include <utility>

#include "components/graph_optimizer/pass_list.hpp"
#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/operator.hpp"
#include "interfaces/graph/panels.hpp"

namespace plait {
namespace {

using namespace ir;

/// Fewer rows than this do not pay for packing the right operand again for each batch.
constexpr std::int64_t few_rows = 256;
/// Of operators that are made of operators.
constexpr int most_lowering_depth = 32;

void lower_reduction(Builder& build, const Operation& reduce) {
  const TensorId x = reduce.inputs[0];
  const bool widens = reduce.function == Elementwise::add && is_half(build.form(x).type);
  if (reduce.axes.size() == 1 && reduce.keep_axes && !widens) return;
  build.give(reduce.output(), build.fold(reduce.function, widens ? build.wide(x) : x, reduce.axes));
}

/// A square or a cube, which the kernel for any power would take far longer over.
void multiply_out(Builder& build, const Operation& power) {
  const Storage& given = build.graph().storage_of(power.inputs[1]);
  if (given.role != Role::constant || !given.shape.empty()) return;
  const double exponent = load(given.data->data(), given.type).real;
  if (exponent != 2 && exponent != 3) return;
  const TensorId x = build.wide(power.inputs[0]);
  const TensorId square = build.map(Elementwise::mul, {x, x});
  build.give(power.output(), exponent == 2 ? square : build.map(Elementwise::mul, {square, x}));
}

/// Many short matrices by one matrix are one tall matrix by it.
void flatten_batch(Builder& build, Operation matmul) {
  const Graph& graph = build.graph();
  const TensorId result = matmul.output();
  const Form left = build.form(matmul.inputs[0]);
  const Form right = build.form(matmul.inputs[1]);
  const std::size_t rank = left.shape.size();
  if (rank == 2 || at_least(left.shape[rank - 2], few_rows) || volume_of(left.shape) == 0 ||
      matmul.transposed[0] || (!matmul.call && right.shape.size() != 2) || !right.valid.empty() ||
      graph.storage_of(matmul.inputs[0]).nz || graph.storage_of(result).nz)
    return;
  for (std::size_t axis = 1; axis < rank; ++axis) {
    if (!left.is_full(axis)) return;
  }
  matmul.inputs[0] = build.reshape(
      matmul.inputs[0], {volume_of(std::span(left.shape).first(rank - 1)), left.shape.back()});
  build.give(result, build.add(std::move(matmul), build.form(result)));
}

/// A tile's sums are wide, and are rounded afterwards.
void multiply_tiles(Builder& build, Operation matmul) {
  const TensorId result = matmul.output();
  matmul.kind = Kind::multiply;
  const TensorId sums = build.add(matmul, Form{accumulator_for(build.form(matmul.inputs[0]).type)});
  build.give(result, build.cast(sums, build.form(result).type));
}

/// Tiles run in any order, so an operation must not read the storage that it writes. An operator
/// that writes in place sees to that itself.
void copy_what_it_overwrites(Graph& graph, Operation& operation) {
  for (std::size_t i = 0; i < operation.inputs.size(); ++i) {
    TensorId& input = operation.inputs[i];
    const auto shares_storage = [&](TensorId output) {
      return graph.root_of(output) == graph.root_of(input);
    };
    const bool is_in_place = operation.call
                                 ? std::ranges::count(operation.call->callee->writes, i) > 0
                                 : operation.on_pieces && operation.kind == Kind::map &&
                                       is_same_place(graph, input, operation.output());
    if (!is_in_place && std::ranges::any_of(operation.outputs, shares_storage))
      input = Builder(graph, operation).cast(input, graph.type_of(input));
  }
}

void lower_operation(Graph& graph, Operation operation, bool is_for_host, int depth) {
  if (!is_tiled(graph, operation)) copy_what_it_overwrites(graph, operation);
  const auto count = std::ssize(graph.operations);
  Builder build(graph, operation, is_for_host);
  if (operation.call && !(is_for_host && multiplies_panels(operation))) {
    if (depth == most_lowering_depth) refuse(operation.call->callee->name + " is made of itself");
    operation.call->callee->lower(build, operation);
    std::vector<Operation> parts(graph.operations.begin() + count, graph.operations.end());
    graph.operations.resize(count);
    for (Operation& part : parts) lower_operation(graph, std::move(part), is_for_host, depth + 1);
    return;
  }
  // Only a CPU widens a right operand as it reads it.
  if (operation.multiplies() && !is_for_host &&
      graph.type_of(operation.inputs[0]) != graph.type_of(operation.inputs[1])) {
    operation.inputs[1] = build.wide(operation.inputs[1]);
    return graph.operations.push_back(std::move(operation));
  }
  if (operation.in_kernel || !is_tiled(graph, operation)) {
    if (operation.kind == Kind::reduce) lower_reduction(build, operation);
    if (operation.kind == Kind::matmul)
      (operation.is_on_tiles() ? multiply_tiles : flatten_batch)(build, operation);
    if (operation.call && !operation.is_on_tiles() &&
        volume_of(build.form(operation.inputs[0]).shape) !=
            volume_of(std::span<const Size>(build.form(operation.inputs[0]).shape).last(2)))
      flatten_batch(build, operation);
    if (operation.kind == Kind::map && operation.function == Elementwise::pow)
      multiply_out(build, operation);
  }
  if (std::ssize(graph.operations) == count) graph.operations.push_back(std::move(operation));
}

void lower_operations(Graph& graph, const PassContext& context) {
  for (Operation& operation : std::exchange(graph.operations, {})) {
    // A graph may have been saved after `whole_matmuls`.
    if (context.profile.is_gpu() && operation.kind == Kind::matmul && operation.is_on_tiles() &&
        graph.space_of(operation.output()) == Space::ddr) {
      graph.operations.push_back(std::move(operation));
    } else {
      lower_operation(graph, std::move(operation), context.profile.is_host(), 0);
    }
  }
}

}  // namespace

const Pass passes::lowering{.name = "lowering", .run = lower_operations};

}  // namespace plait
