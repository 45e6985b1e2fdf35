// A plugin with a new operator: the recurrence h = decay * h + x, over the rows of x. It has two
// results, and writes its state h in place, so a sequence may come in pieces.
//
//     plait check --plugin ./librecurrence.so

#include <plait/plugin.hpp>

namespace {

using plait::DataType;
using plait::Elementwise;
using plait::Size;
using plait::Sizes;
namespace ir = plait::ir;

std::vector<ir::Form> infer(const std::vector<ir::Form>& inputs, const ir::Invocation& /*call*/) {
  const ir::Form& x = inputs[0];
  const ir::Form& state = inputs[1];
  ir::require_one_type(inputs);
  if (x.type != DataType::fp32 || x.shape.size() != 2 || state.shape != Sizes{1, x.shape[1]} ||
      !x.is_full(1))
    ir::refuse("x must be an fp32 matrix of steps by channels, and the state one row of it");
  return {x, state};
}

void compute(std::vector<ir::Array>& inputs, const ir::Invocation& call,
             std::vector<ir::Array>& results) {
  ir::for_each_index(inputs[0].valid, [&](const plait::Shape& at) {
    double& h = inputs[1][at].real;
    h = (call.number("decay") * h) + inputs[0][at].real;
    results[0][at].real = h;
    results[1][at].real += h;
  });
}

// Channels are independent, so each point of the grid takes a band of them through all steps.
void lower(ir::Builder& build, const ir::Operation& call) {
  constexpr int width = 256;
  const ir::Form x = build.form(call.inputs[0]);
  build.kernel({ir::count_steps(x.shape[1], width)}, [&](const Sizes& point) {
    const auto band = [&](ir::TensorId of, const Size& row) {
      return build.window(of, {row, point[0] * width}, {1, width});
    };
    const auto update = [&](ir::TensorId carried, Elementwise function, ir::TensorId other) {
      build.append({.inputs = {carried, other}, .outputs = {carried}, .function = function});
    };
    const ir::TensorId h = build.load(band(call.inputs[1], 0));
    const ir::TensorId total = build.zeros(build.form(h));
    build.loop(x.count(0), [&](const Size& step) {
      update(h, Elementwise::mul, build.number(h, call.call->number("decay")));
      update(h, Elementwise::add, build.load(band(call.inputs[0], step)));
      update(total, Elementwise::add, h);
      build.store(band(call.outputs[0], step), h);
    });
    build.store(band(call.outputs[1], 0), total);
    build.store(band(call.outputs[2], 0), h);
  });
}

}  // namespace

PLAIT_PLUGIN(registry) {
  registry.add(plait::Operator{
      .name = "recurrence",
      .help = "Each step's h = decay * h + x, and their sum. The state h is updated in place.",
      .inputs = {"x", "state"},
      .attributes = {{.name = "decay", .kind = plait::Operator::Parameter::Kind::number}},
      .writes = {1},
      .infer = infer,
      .reference = compute,
      .lower = lower,
      .examples = {
          {{{DataType::fp32, {"steps", "5 * groups"}}, {DataType::fp32, {1, "5 * groups"}}},
           {{"decay", 0.5}}}}});
}
