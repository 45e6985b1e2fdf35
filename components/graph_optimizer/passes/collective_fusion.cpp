// Fuses by their id the nodes that `all_reduce_fusion` and `broadcast_fusion` do not take: the
// other collectives, and tensors that are batched or have named sizes. What cannot be fused is told
// why.

#include <fmt/format.h>

#include <map>
#include <utility>

#include "components/graph_optimizer/buckets.hpp"
#include "components/graph_optimizer/joined_bucket.hpp"
#include "components/graph_optimizer/pass_list.hpp"
#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/require.hpp"
#include "interfaces/graph/scopes.hpp"

namespace plait {
namespace {

using namespace ir;

/// Empty if nothing is in the way.
std::string_view obstacle_to_fusion(const Graph& graph, const Operation& collective,
                                    bool is_in_scope) {
  const CollectiveNode& node = *collective.collective;
  if (node.is_transfer()) return "each send and receive is a message of its own";
  if (node.is_for_experts()) return "its counts are known only in a run";
  if (collective.on_pieces || is_in_scope) return "it is in a kernel or a loop";
  if (node.kind == CollectiveNode::Kind::all_to_all_v)
    return "ranks cannot check each other's counts; give all of them to all_to_all_vc";
  if (!divides_rows(node)) return {};
  if (node.ranks == 0) return "the graph was optimized without its group";
  const Size& rows = graph.tensors[collective.inputs[0]].shape[0];
  return at_least(rows % node.ranks, 1) ? "its rows do not divide among the ranks" : "";
}

/// A call checks only a bucket's total. That settles each member's count if all have the same
/// factor of named sizes.
std::string sizes_to_share(const Graph& graph, const Operation& collective) {
  const Form form = graph.form_of(collective.inputs[0]);
  Size factor = 1;
  for (const Size& extent : form.shape) factor = factor * (extent.is_constant() ? 1 : extent);
  if (!needs_equal_rows(graph, collective)) return fmt::format("{}", factor);
  return fmt::format("{}, {} of {} rows", factor, form.extent(0), form.shape[0]);
}

void fuse_collectives(Graph& graph, const PassContext& context) {
  const auto is_left = [](const Operation& operation) {
    const CollectiveNode* node = operation.collective.get();
    return node != nullptr && node->fusion == CollectiveNode::Fusion::by_id && node->bucket < 0;
  };
  if (std::ranges::none_of(graph.operations, is_left)) return;
  const Scopes scopes(graph);
  std::vector<std::optional<int>> side_by_side(graph.operations.size());
  std::vector<std::optional<int>> joined(graph.operations.size());
  std::map<std::pair<int, std::string>, int> sets;
  for (int time = 0; time < std::ssize(graph.operations); ++time) {
    Operation& operation = graph.operations[time];
    if (!is_left(operation)) continue;
    note_ranks(operation, context.fusion);
    CollectiveNode& node = edit_node(operation);
    node.unfused_because =
        obstacle_to_fusion(graph, operation, scopes.around(time) != Scopes::none);
    if (!node.unfused_because.empty()) continue;
    if (!node.may_be_in_place() || !may_fuse(graph, operation)) {
      joined[time] =
          sets.try_emplace({node.fusion_id, sizes_to_share(graph, operation)}, sets.size())
              .first->second;
    } else if (node.kind == CollectiveNode::Kind::reduce) {
      side_by_side[time] = node.fusion_id;
    }
  }
  const int first_bucket = unused_bucket(graph);
  mark_buckets(graph, joined);
  const int end_bucket = unused_bucket(graph);
  form_buckets(graph, side_by_side);
  if (first_bucket == end_bucket) return;
  passes::collective_order.run(graph, context);
  join_buckets(graph, first_bucket, end_bucket);
}

}  // namespace

const Pass passes::collective_fusion{.name = "collective_fusion", .run = fuse_collectives};

}  // namespace plait
