#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/operators/operators.hpp"

namespace plait {

Operator operators::softmax() {
  using namespace ir;
  using enum Elementwise;
  return {
      .name = "softmax",
      .help = "The exponentials along an axis, divided by their sum.",
      .inputs = {"x"},
      .attributes = {{.name = "axis", .usual = -1}},
      .infer =
          [](const std::vector<Form>& inputs, const ir::Invocation& call) {
            require_floats(inputs[0]);
            static_cast<void>(call.axis("axis", inputs[0].shape.size()));
            return inputs;
          },
      .reference =
          [](std::vector<Array>& inputs, const ir::Invocation& call, std::vector<Array>& results) {
            Array& x = inputs[0];
            const Shape axes{call.axis("axis", x.shape.size())};
            x.combine(sub, x.fold(max, axes));
            x.combine(Elementwise::exp, x);
            results[0] = x.combine(Elementwise::div, x.fold(add, axes));
          },
      .lower =
          [](Builder& build, const Operation& operation) {
            const TensorId x = build.wide(operation.inputs[0]);
            const Shape axes{operation.call->axis("axis", build.form(x).shape.size())};
            const TensorId shifted = build.map(sub, {x, build.fold(max, x, axes)});
            const TensorId powers = build.map(Elementwise::exp, {shifted});
            const TensorId scale =
                build.map(Elementwise::div, {build.number(x, 1), build.fold(add, powers, axes)});
            build.give(operation.output(), build.map(mul, {powers, scale}));
          },
      .examples = {{{{DataType::fp32, {"rows", "columns"}}}},
                   {{{DataType::fp16, {"rows", 9}}}, {{"axis", 0}}}}};
}

}  // namespace plait
