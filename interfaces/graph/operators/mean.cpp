#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/operators/operators.hpp"

namespace plait {

Operator operators::mean() {
  using namespace ir;
  return {
      .name = "mean",
      .help = "The mean of the valid elements along some axes.",
      .inputs = {"x"},
      .attributes = {{.name = "axes", .kind = Operator::Parameter::Kind::sizes},
                     {.name = "keep_axes", .usual = 0}},
      .infer =
          [](const std::vector<Form>& inputs, const ir::Invocation& call) {
            require_floats(inputs[0]);
            return std::vector{
                folded_form(inputs[0], values_of(call.sizes("axes")), call.size("keep_axes") != 0)};
          },
      .reference =
          [](std::vector<Array>& inputs, const ir::Invocation& call, std::vector<Array>& results) {
            results[0].numbers = inputs[0].mean(values_of(call.sizes("axes"))).numbers;
          },
      .lower =
          [](Builder& build, const Operation& operation) {
            build.give(operation.output(), build.mean(build.wide(operation.inputs[0]),
                                                      values_of(operation.call->sizes("axes"))));
          },
      .examples = {{{{DataType::fp32, {"rows", 5, "columns"}}}, {{"axes", Sizes{0, 2}}}},
                   {{{DataType::bf16, {3, 70}}}, {{"axes", Sizes{1}}, {"keep_axes", 1}}}}};
}

}  // namespace plait
