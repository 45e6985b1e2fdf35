// A point has some columns, and adds the rows in order, so the sums repeat to the bit.

#include "interfaces/graph/along_axis.hpp"
#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/operators/operators.hpp"
#include "interfaces/graph/require.hpp"

namespace plait {
namespace {

constexpr std::int64_t most_added_columns = 256;

std::vector<ir::Form> infer_gather_gradient(const std::vector<ir::Form>& inputs,
                                            const ir::Invocation& call) {
  const ir::Form& x = inputs[0];
  ir::require_floats(x);
  ir::require_indices(inputs[1]);
  ir::require(x.shape.size() == 2 && inputs[1].shape == Sizes{x.shape[0]},
              "it takes a matrix and an index for each row, not {} and {}", ir::describe(x.shape),
              ir::describe(inputs[1].shape));
  ir::require(x.valid.empty() && inputs[1].valid.empty(), "no operand may be batched or cut short");
  return {{x.type, {call.size("rows"), x.shape[1]}}};
}

void compute_gather_gradient(std::vector<ir::Array>& inputs, const ir::Invocation& call,
                             std::vector<ir::Array>& results) {
  ir::for_each_index(inputs[0].shape, [&](const Shape& at) {
    const std::int64_t row = inputs[1].numbers[at[0]].whole;
    ir::require(row >= 0 && row < results[0].shape[0], "the index {} is outside the sums", row);
    if (row != call.size("skipped").value()) results[0][{row, at[1]}].real += inputs[0][at].real;
  });
}

void lower_gather_gradient(ir::Builder& build, const ir::Operation& operation) {
  const ir::TensorId x = operation.inputs[0];
  const ir::TensorId sums = operation.output();
  const Sizes shape = build.form(x).shape;
  const Size pieces = ir::count_steps(shape[1], most_added_columns);
  const Size width = Size::min(shape[1], ir::count_steps(shape[1], Size::max(pieces, 1) * 16) * 16);
  build.append({.kind = ir::Kind::zero, .outputs = {sums}});
  build.kernel({pieces}, [&](const Sizes& point) {
    build.loop(shape[0], [&](const Size& turn) {
      const auto piece_of = [&](ir::TensorId matrix, const Size& row) {
        return build.window(matrix, {row, point[0] * width}, {1, width});
      };
      const Size row = build.element(operation.inputs[1], {turn});
      build.append({.kind = ir::Kind::check,
                    .sizes = {row, build.form(sums).shape[0]},
                    .axes = {0},
                    .text = "the sums of gather_gradient"});
      const Size apart = row - operation.call->size("skipped");
      build.when(Size::max(apart, -apart), [&] {
        const ir::TensorId target = piece_of(sums, row);
        if (build.is_for_host()) {
          return build.append({.inputs = {target, piece_of(x, turn)},
                               .outputs = {target},
                               .function = Elementwise::add});
        }
        build.store(target, build.map(Elementwise::add,
                                      {build.load(target), build.load(piece_of(x, turn))}));
      });
    });
  });
}

}  // namespace

Operator operators::gather_gradient() {
  return {.name = "gather_gradient",
          .help =
              "A matrix of so many rows, in which each is the sum of the rows of x that have its "
              "index. The row that is skipped stays 0.",
          .inputs = {"x", "indices"},
          .attributes = {{.name = "rows"}, {.name = "skipped", .usual = -1}},
          .infer = infer_gather_gradient,
          .reference = compute_gather_gradient,
          .lower = lower_gather_gradient,
          .examples = {{{{DataType::fp32, {"picks", "columns"}}, {DataType::int64, {"picks"}}},
                        {{"rows", 5}, {"skipped", 1}}}}};
}

}  // namespace plait
