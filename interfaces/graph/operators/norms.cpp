// layer_norm is rms_norm of what is left after the mean, with a bias.

#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/operators/operators.hpp"
#include "interfaces/graph/require.hpp"

namespace plait {
namespace {

std::vector<ir::Form> infer_norm(const std::vector<ir::Form>& inputs, const ir::Invocation& call) {
  const ir::Form& x = inputs[0];
  ir::require_one_type(inputs);
  ir::require_floats(x);
  ir::require(call.number("epsilon") >= 0, "epsilon is {}, but must not be negative",
              call.number("epsilon"));
  ir::require(!x.shape.empty(), "a scalar has no axis to normalize");
  for (const ir::Form& factor : std::span(inputs).subspan(1)) {
    ir::require(factor.shape == Sizes{x.shape.back()} && factor.valid.empty(),
                "a weight or bias has the shape {}, but the last axis has {} elements",
                ir::describe(factor.shape), x.shape.back());
  }
  return {x};
}

// Both forms centre twice: the first mean's rounding error would be all the spread of a constant
// row.

void compute_norm(std::vector<ir::Array>& inputs, const ir::Invocation& call,
                  std::vector<ir::Array>& results) {
  using enum Elementwise;
  ir::Array& x = inputs[0];
  const bool centres = inputs.size() == 3;
  const Shape last{std::ssize(x.shape) - 1};
  for (int round = 0; centres && round < 2; ++round) x.combine(sub, x.mean(last));
  ir::Array spread = ir::Array(x).combine(mul, x).mean(last);
  for (Number& number : spread.numbers) number.real += call.number("epsilon");
  x.combine(Elementwise::div, spread.combine(Elementwise::sqrt, spread)).combine(mul, inputs[1]);
  results[0] = centres ? x.combine(add, inputs[2]) : x;
}

void lower_norm(ir::Builder& build, const ir::Operation& operation) {
  using enum Elementwise;
  ir::TensorId x = build.wide(operation.inputs[0]);
  const bool centres = operation.inputs.size() == 3;
  const Shape last{std::ssize(build.form(x).shape) - 1};
  for (int round = 0; centres && round < 2; ++round) x = build.map(sub, {x, build.mean(x, last)});
  const ir::TensorId square = build.map(add, {build.mean(build.map(mul, {x, x}), last),
                                              build.number(x, operation.call->number("epsilon"))});
  x = build.map(mul, {x, build.map(rsqrt, {square})});
  x = build.map(mul, {x, build.wide(operation.inputs[1])});
  build.give(operation.output(),
             centres ? build.map(add, {x, build.wide(operation.inputs[2])}) : x);
}

Operator norm_named(std::string name, std::string help, std::vector<std::string> inputs,
                    double epsilon) {
  std::vector<ir::Form> example(inputs.size(), {DataType::fp32, {"columns"}});
  example[0].shape = {"rows", "columns"};
  return {.name = std::move(name),
          .help = std::move(help),
          .inputs = std::move(inputs),
          .attributes = {{"epsilon", Operator::Parameter::Kind::number, epsilon}},
          .infer = infer_norm,
          .reference = compute_norm,
          .lower = lower_norm,
          .examples = {{std::move(example), {{"epsilon", 0.25}}}}};
}

}  // namespace

Operator operators::layer_norm() {
  return norm_named("layer_norm",
                    "Gives each row a mean of 0 and a variance of 1, then scales and shifts it.",
                    {"x", "weight", "bias"}, 1e-5);
}

Operator operators::rms_norm() {
  return norm_named("rms_norm", "Gives each row a mean square of 1, then scales it.",
                    {"x", "weight"}, 1e-6);
}

}  // namespace plait
