// Puts the operations on tiles that are in no kernel yet into kernels of one point: each stretch
// across whose ends nothing lives in a core's buffers.

#include "components/graph_optimizer/pass_list.hpp"
#include "interfaces/graph/kernel.hpp"

namespace plait {
namespace {

using namespace ir;

void partition_into_kernels(Graph& graph, const PassContext& /*context*/) {
  std::vector<Operation> after;
  for (const auto stage : stages_of(graph)) {
    const Operation& first = stage[0];
    const bool is_loose = is_tiled(graph, first) || first.atomic || first.kind == Kind::zero;
    const bool wraps = is_loose && !is_one_kernel(stage);
    if (wraps) after.push_back({.kind = Kind::kernel});
    for (const Operation& operation : stage) {
      after.push_back(operation);
      if (wraps && operation.kind == Kind::kernel) after.back().kind = Kind::parallel;
    }
    if (wraps) after.push_back({.kind = Kind::end});
  }
  graph.operations = std::move(after);
}

}  // namespace

const Pass passes::partition{.name = "partition", .run = partition_into_kernels};

}  // namespace plait
