// Each point of the kernel walks along the axis with a band of sums, which it carries from trip to
// trip.

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/operators/operators.hpp"

namespace plait {
namespace {

constexpr std::int64_t most_sums = 1024;

void compute_cumsum(std::vector<ir::Array>& inputs, const ir::Invocation& call,
                    std::vector<ir::Array>& results) {
  ir::Array& sums = results[0] = inputs[0];
  const std::int64_t along = call.axis("axis", sums.shape.size());
  ir::for_each_index(sums.valid, [&](const Shape& at) {
    Shape before = at;
    if (before[along]-- > 0)
      sums[at] = evaluate(Elementwise::add, sums.type, sums[before], sums[at]);
  });
}

void lower_cumsum(ir::Builder& build, const ir::Operation& operation) {
  const ir::Form x = build.form(operation.inputs[0]);
  const std::size_t along = operation.call->axis("axis", x.shape.size());
  Sizes band(x.shape.size(), 1);
  Sizes grid(x.shape.size(), 1);
  grid[along] = Size::min(x.count(along), 1);
  Size room = most_sums;
  for (std::size_t axis = x.shape.size(); axis-- > 0;) {
    if (axis == along) continue;
    band[axis] = ir::clamp(x.shape[axis], 1, room);
    grid[axis] = ir::count_steps(x.count(axis), band[axis]);
    room = band[axis].is_constant() ? room / band[axis] : 1;
  }
  build.kernel(grid, [&](const Sizes& point) {
    Sizes offset;
    std::ranges::transform(point, band, std::back_inserter(offset), std::multiplies());
    const ir::TensorId sums = build.zeros({is_half(x.type) ? DataType::fp32 : x.type, band});
    build.loop(x.count(along), [&](const Size& step) {
      offset[along] = step;
      const ir::TensorId next =
          build.wide(build.load(build.window(operation.inputs[0], offset, band)));
      const ir::TensorId used =
          build.graph().add_window(sums, {Sizes(band.size()), band, build.form(next).valid});
      build.append({.inputs = {used, next}, .outputs = {used}, .function = Elementwise::add});
      build.store(build.window(operation.output(), offset, band), used);
    });
  });
}

}  // namespace

Operator operators::cumsum() {
  return {.name = "cumsum",
          .help = "The running sums along an axis, in the tensor's own type.",
          .inputs = {"x"},
          .attributes = {{.name = "axis", .usual = -1}},
          .infer =
              [](const std::vector<ir::Form>& inputs, const ir::Invocation& call) {
                static_cast<void>(call.axis("axis", inputs[0].shape.size()));
                return inputs;
              },
          .reference = compute_cumsum,
          .lower = lower_cumsum,
          .examples = {{{{DataType::int32, {"rows", "columns"}}}},
                       {{{DataType::bf16, {"rows", 1100}}}, {{"axis", 0}}}}};
}

}  // namespace plait
