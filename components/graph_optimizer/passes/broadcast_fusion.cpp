// Puts broadcasts of one root, group and type into buckets, in order, up to a size.

#include "components/graph_optimizer/buckets.hpp"
#include "components/graph_optimizer/pass_list.hpp"
#include "interfaces/graph/collectives.hpp"

namespace plait {
namespace {

using namespace ir;

void fuse_broadcasts(Graph& graph, const PassContext& context) {
  std::vector<std::optional<int>> sets(graph.operations.size());
  for (std::size_t time = 0; time < sets.size(); ++time) {
    if (!may_fuse(graph, graph.operations[time])) continue;
    const CollectiveNode& node = *graph.operations[time].collective;
    if (node.kind == CollectiveNode::Kind::broadcast)
      sets[time] = node.fusion == CollectiveNode::Fusion::by_id ? node.fusion_id : 0;
  }
  form_buckets(graph, sets, context.fusion.broadcast_bytes);
}

}  // namespace

const Pass passes::broadcast_fusion{.name = "broadcast_fusion", .run = fuse_broadcasts};

}  // namespace plait
