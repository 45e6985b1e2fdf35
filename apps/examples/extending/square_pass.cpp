// A plugin with a new pass, which turns pow(x, 2) into the much cheaper x * x.
//
//     plait opt graph.json --plugin ./libsquare_pass.so --passes shape_inference,square

#include <plait/plugin.hpp>

namespace {

using plait::Elementwise;
namespace ir = plait::ir;

bool is_two(const ir::Storage& storage) {
  return storage.role == ir::Role::constant && storage.shape.empty() &&
         plait::load(storage.data->data(), storage.type).real == 2;
}

void square(ir::Graph& graph, const plait::PassContext& /*context*/) {
  for (ir::Operation& operation : graph.operations) {
    if (operation.kind != ir::Kind::map || operation.function != Elementwise::pow) continue;
    if (!is_two(graph.storage_of(operation.inputs[1]))) continue;
    operation.function = Elementwise::mul;
    operation.inputs[1] = operation.inputs[0];
  }
}

}  // namespace

PLAIT_PLUGIN(registry) {
  registry.add(plait::Pass{.name = "square", .run = square, .after = "shape_inference"});
}
