// A plugin with a new pass, which turns x * sigmoid(x) into one operation. The pass dead_code then
// drops the sigmoid, unless something else reads it.
//
//     plait opt graph.json --plugin ./libsilu_pass.so --passes shape_inference,silu,dead_code

#include <map>
#include <plait/plugin.hpp>

namespace {

using plait::Elementwise;
namespace ir = plait::ir;

void find_silu(ir::Graph& graph, const plait::PassContext& /*context*/) {
  const std::vector<ir::Usage> usage = ir::usage_of(graph);
  // A graph from a file may write a tensor twice.
  const auto is_steady = [&](ir::TensorId tensor) {
    return usage[graph.root_of(tensor)].writes <= 1;
  };
  std::map<ir::TensorId, ir::TensorId> argument_of_sigmoid;
  const auto is_sigmoid_of = [&](ir::TensorId gate, ir::TensorId x) {
    const auto found = argument_of_sigmoid.find(gate);
    return found != argument_of_sigmoid.end() && found->second == x && is_steady(gate) &&
           is_steady(x);
  };
  for (ir::Operation& operation : graph.operations) {
    if (operation.kind != ir::Kind::map) continue;
    auto& inputs = operation.inputs;
    if (operation.function == Elementwise::sigmoid)
      argument_of_sigmoid[operation.output()] = inputs[0];
    if (operation.function != Elementwise::mul) continue;
    if (is_sigmoid_of(inputs[0], inputs[1])) std::swap(inputs[0], inputs[1]);
    if (!is_sigmoid_of(inputs[1], inputs[0])) continue;
    operation.function = Elementwise::silu;
    inputs.pop_back();
  }
}

}  // namespace

PLAIT_PLUGIN(registry) {
  registry.add(plait::Pass{.name = "silu", .run = find_silu, .after = "shape_inference"});
}
