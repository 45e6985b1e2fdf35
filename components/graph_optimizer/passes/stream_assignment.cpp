// Gives each collective node its stream. A group's collectives share one, since every rank must
// make them in the same order. Sends and receives have one for each peer, direction and tag, so
// that their order cannot deadlock. Traces have one, so that their times rise.

#include <map>
#include <tuple>

#include "components/graph_optimizer/pass_list.hpp"
#include "interfaces/graph/collectives.hpp"

namespace plait {
namespace {

using namespace ir;

using Lane = std::tuple<std::string, CollectiveNode::Kind, int, int>;

Lane lane_of(const CollectiveNode& node) {
  if (node.is_transfer()) return {node.group, node.kind, node.rank, node.tag};
  return {node.kind == CollectiveNode::Kind::trace ? "" : node.group, {}, 0, 0};
}

void assign_streams(Graph& graph, const PassContext& /*context*/) {
  std::map<Lane, int> streams;
  for (Operation& operation : graph.operations) {
    if (!operation.collective) continue;
    CollectiveNode& node = edit_node(operation);
    node.stream = streams.try_emplace(lane_of(node), streams.size()).first->second;
  }
}

}  // namespace

const Pass passes::stream_assignment{.name = "stream_assignment", .run = assign_streams};

}  // namespace plait
