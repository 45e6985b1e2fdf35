// Spells out the compound operations, so that later passes know only elementwise ones, reductions
// of one kept axis, matmuls, gathers and copies. 16-bit floats become fp32 for the whole of each.

#include <utility>

#include "components/graph_optimizer/pass_list.hpp"
#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/layout.hpp"

namespace plait {
namespace {

using namespace ir;

using enum Elementwise;

/// Fewer rows than this do not pay for packing the right operand again for each batch.
constexpr std::int64_t few_rows = 256;

class Lowering {
 public:
  Lowering(Graph& graph, const Operation& operation) : graph_(graph), operation_(operation) {}

  /// Appends operations, the last of which gives the result; or none.
  void run() {
    const std::vector<TensorId>& in = operation_.inputs;
    switch (operation_.kind) {
      case Kind::reduce:
        if (operation_.axes.size() != 1 || !operation_.keep_axes || needs_wide_sums())
          finish(
              fold(needs_wide_sums() ? wide(in[0]) : in[0], operation_.function, operation_.axes));
        return;
      case Kind::mean:
        return finish(mean(wide(in[0]), operation_.axes));
      case Kind::softmax:
        return finish(softmax(wide(in[0])));
      case Kind::layer_norm:
      case Kind::rms_norm:
        return finish(norm(wide(in[0])));
      case Kind::map:
        return multiply_out();
      case Kind::matmul:
        return flatten_batch();
      default:
        return;
    }
  }

 private:
  TensorId add_operation(Operation operation, const std::optional<Form>& declared = {}) {
    operation.wishes = operation_.wishes;
    return emit(graph_, std::move(operation), declared);
  }
  TensorId map(Elementwise function, std::vector<TensorId> inputs) {
    return add_operation({.inputs = std::move(inputs), .function = function});
  }
  TensorId as(DataType type, TensorId x) { return add_operation({.inputs = {x}}, Form{type}); }
  TensorId reshaped(TensorId x, const Shape& shape) {
    return add_operation({.kind = Kind::reshape, .inputs = {x}}, Form{{}, shape});
  }
  TensorId wide(TensorId x) { return is_half(graph_.type_of(x)) ? as(DataType::fp32, x) : x; }
  TensorId number(TensorId like, double value) {
    return graph_.add_filled({graph_.type_of(like)}, {value});
  }

  [[nodiscard]] bool needs_wide_sums() const {
    return operation_.function == add && is_half(graph_.type_of(operation_.inputs[0]));
  }

  void finish(TensorId x) {
    const Form wanted = graph_.form_of(operation_.output());
    if (graph_.type_of(x) != wanted.type || x == operation_.inputs[0]) x = as(wanted.type, x);
    if (graph_.tensors[x].shape != wanted.shape) reshaped(x, wanted.shape);
  }

  /// The last axis first, where the elements are neighbours.
  TensorId fold(TensorId x, Elementwise function, Shape axes) {
    std::ranges::sort(axes, std::greater());
    for (const std::int64_t axis : axes)
      x = add_operation({.kind = Kind::reduce,
                         .inputs = {x},
                         .function = function,
                         .axes = {axis},
                         .keep_axes = true});
    return x;
  }

  /// An axis of which only a part is valid is counted by summing ones.
  TensorId mean(TensorId x, const Shape& axes) {
    const Form form = graph_.form_of(x);
    double count = 1;
    x = fold(x, add, axes);
    for (const std::int64_t axis : axes) {
      if (form.extent(axis).is_always(form.shape[axis])) {
        count *= static_cast<double>(form.shape[axis]);
      } else {
        const TensorId ones =
            add_alias(graph_, {form.type, {form.shape[axis]}, {form.extent(axis)}},
                      {graph_.root_of(number(x, 1)), 0, {0}});
        x = map(Elementwise::div, {x, fold(ones, add, {0})});
      }
    }
    return map(Elementwise::div, {x, number(x, count)});
  }

  TensorId softmax(TensorId x) {
    const TensorId powers = map(Elementwise::exp, {map(sub, {x, fold(x, max, operation_.axes)})});
    return map(mul,
               {powers, map(Elementwise::div, {number(x, 1), fold(powers, add, operation_.axes)})});
  }

  TensorId centred(TensorId x, const Shape& axes) { return map(sub, {x, mean(x, axes)}); }

  /// It centres twice: the first mean's rounding error would be all the spread of a constant row.
  TensorId norm(TensorId x) {
    const bool centres = operation_.kind == Kind::layer_norm;
    const Shape last{std::ssize(graph_.tensors[x].shape) - 1};
    if (centres) x = centred(centred(x, last), last);
    const TensorId scale =
        map(rsqrt, {map(add, {mean(map(mul, {x, x}), last), number(x, operation_.epsilon)})});
    x = map(mul, {map(mul, {x, scale}), wide(operation_.inputs[1])});
    return centres ? map(add, {x, wide(operation_.inputs[2])}) : x;
  }

  /// A square or a cube, which the kernel for any power would take far longer over.
  void multiply_out() {
    if (operation_.function != Elementwise::pow) return;
    const Storage& given = graph_.storage_of(operation_.inputs[1]);
    if (given.role != Role::constant || !given.shape.empty()) return;
    const double exponent = load(given.data->data(), given.type).real;
    if (exponent != 2 && exponent != 3) return;
    const TensorId x = wide(operation_.inputs[0]);
    const TensorId square = map(mul, {x, x});
    finish(exponent == 2 ? square : map(mul, {square, x}));
  }

  /// Many short matrices by one matrix are one tall matrix by it.
  void flatten_batch() {
    const Form left = graph_.form_of(operation_.inputs[0]);
    const std::size_t rank = left.shape.size();
    if (rank == 2 || left.shape[rank - 2] >= few_rows || volume_of(left.shape) == 0 ||
        operation_.transposed[0] || graph_.tensors[operation_.inputs[1]].shape.size() != 2 ||
        !graph_.tensors[operation_.inputs[1]].valid.empty() ||
        graph_.storage_of(operation_.inputs[0]).nz || graph_.storage_of(operation_.output()).nz)
      return;
    for (std::size_t axis = 1; axis < rank; ++axis) {
      if (!left.extent(axis).is_always(left.shape[axis])) return;
    }
    Operation flat = operation_;
    flat.inputs[0] =
        reshaped(flat.inputs[0], {volume_of(left.shape) / left.shape.back(), left.shape.back()});
    finish(add_operation(flat, graph_.form_of(operation_.output())));
  }

  Graph& graph_;
  const Operation& operation_;
};

void lower_concat(Graph& graph, const Operation& concat) {
  Shape offset(graph.tensors[concat.output()].shape.size());
  for (const TensorId part : concat.inputs) {
    graph.operations.push_back({.kind = Kind::assemble,
                                .inputs = {part},
                                .outputs = concat.outputs,
                                .offset = offset,
                                .wishes = concat.wishes});
    offset[concat.axes[0]] += graph.tensors[part].shape[concat.axes[0]];
  }
}

/// Tiles run in any order, so an operation must not read the storage that it writes.
void copy_what_it_overwrites(Graph& graph, Operation& operation) {
  for (TensorId& input : operation.inputs) {
    if (graph.root_of(input) == graph.root_of(operation.output()))
      input = emit(graph, {.inputs = {input}}, graph.form_of(input));
  }
}

void lower_operations(Graph& graph, const PassContext& /*context*/) {
  for (Operation& operation : std::exchange(graph.operations, {})) {
    if (!is_tiled(graph, operation)) {
      copy_what_it_overwrites(graph, operation);
      if (operation.kind == Kind::concat) {
        lower_concat(graph, operation);
        continue;
      }
      const std::size_t count = graph.operations.size();
      Lowering(graph, operation).run();
      if (graph.operations.size() > count) {
        graph.operations.back().outputs = operation.outputs;
        continue;
      }
    }
    graph.operations.push_back(std::move(operation));
  }
}

}  // namespace

const Pass passes::lowering{.name = "lowering", .run = lower_operations};

}  // namespace plait
