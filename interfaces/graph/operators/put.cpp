#include "interfaces/graph/along_axis.hpp"
#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/operators/operators.hpp"
#include "interfaces/graph/require.hpp"

namespace plait {
namespace {

constexpr std::int64_t columns_of_a_put = 256;

std::vector<ir::Form> infer_put(const std::vector<ir::Form>& inputs, const ir::Invocation& call) {
  const ir::Form& x = inputs[0];
  const ir::Form& indices = inputs[1];
  ir::require_one_type(std::array{x, inputs[2]});
  ir::require_indices(indices);
  ir::require(indices.shape.size() == 1, "the indices must have one axis, not the shape {}",
              ir::describe(indices.shape));
  Sizes wanted = x.shape;
  wanted[call.axis("axis", x.shape.size())] = indices.shape[0];
  ir::require(inputs[2].shape == wanted, "the values must have the shape {}, not {}",
              ir::describe(wanted), ir::describe(inputs[2].shape));
  for (const ir::Form& input : inputs) {
    for (std::size_t axis = 0; axis < input.shape.size(); ++axis)
      ir::require(input.is_full(axis), "no operand may be batched or cut short");
  }
  return {};
}

void compute_put(std::vector<ir::Array>& inputs, const ir::Invocation& call,
                 std::vector<ir::Array>& /*results*/) {
  ir::Array& x = inputs[0];
  const std::int64_t along = call.axis("axis", x.shape.size());
  ir::for_each_index(inputs[2].shape, [&](const Shape& at) {
    Shape place = at;
    place[along] = inputs[1].numbers[at[along]].whole;
    ir::require(place[along] >= 0 && place[along] < x.shape[along],
                "the index {} is outside the target of put", place[along]);
    x[place] = inputs[2][at];
  });
}

/// A point has a piece of a row, and writes it for each index in turn.
void lower_put(ir::Builder& build, const ir::Operation& put) {
  const Sizes shape = build.form(put.output()).shape;
  const std::int64_t along = put.call->axis("axis", shape.size());
  Sizes piece(shape.size(), 1);
  Sizes grid = shape;
  if (along + 1 < std::ssize(shape) && shape.back() != 1) {
    piece.back() = columns_of_a_put;
    grid.back() = ir::count_steps(shape.back(), columns_of_a_put);
  }
  grid[along] = 1;
  build.kernel(grid, [&](const Sizes& point) {
    build.loop(build.form(put.inputs[1]).shape[0], [&](const Size& turn) {
      Sizes offset = point;
      offset.back() = offset.back() * piece.back();
      const auto piece_of = [&](ir::TensorId tensor, const Size& index) {
        offset[along] = index;
        return build.window(tensor, offset, piece);
      };
      const Size index = build.element(put.inputs[1], {turn});
      build.append({.kind = ir::Kind::check,
                    .sizes = {index, shape[along]},
                    .axes = {along},
                    .text = "the target of put"});
      const ir::TensorId values = build.load(piece_of(put.inputs[2], turn));
      build.store(piece_of(put.output(), index), values);
    });
  });
}

}  // namespace

Operator operators::put() {
  using enum DataType;
  return {.name = "put",
          .help =
              "In place: writes the values where take would read at these indices along an axis. "
              "Of equal indices, the last wins.",
          .inputs = {"x", "indices", "values"},
          .attributes = {{.name = "axis", .usual = 0}},
          .writes = {0},
          .infer = infer_put,
          .reference = compute_put,
          .lower = lower_put,
          .examples = {{{{fp32, {2, "rows + 4", 5}}, {int64, {"picks"}}, {fp32, {2, "picks", 5}}},
                        {{"axis", 1}}}}};
}

}  // namespace plait
