// Puts all-reduces into buckets: sums by their group's split, or any by their fusion id.

#include "components/graph_optimizer/buckets.hpp"
#include "components/graph_optimizer/pass_list.hpp"
#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/split.hpp"

namespace plait {
namespace {

using namespace ir;

Split split_for(const GradientList& list, const FusionSettings& settings) {
  std::vector<std::uint64_t> bytes(list.gradients.size());
  std::ranges::transform(list.gradients, bytes.begin(), &Gradient::bytes);
  if (!settings.percentages.empty()) return split_by_percentages(bytes, settings.percentages);
  if (!settings.indices.empty()) return split_by_indices(bytes.size(), settings.indices);
  const auto tuned = settings.tuned.find(list.group);
  return tuned != settings.tuned.end() ? split_by_indices(bytes.size(), tuned->second)
                                       : default_split(bytes);
}

void fuse_all_reduces(Graph& graph, const PassContext& context) {
  std::vector<std::optional<int>> sets(graph.operations.size());
  for (std::size_t time = 0; time < sets.size(); ++time) {
    const Operation& operation = graph.operations[time];
    if (may_fuse(graph, operation) &&
        operation.collective->kind == CollectiveNode::Kind::all_reduce &&
        operation.collective->fusion == CollectiveNode::Fusion::by_id)
      sets[time] = operation.collective->fusion_id;
  }
  for (const GradientList& list : gradients_of(graph)) {
    const Split split = split_for(list, context.fusion);
    for (int gradient = 0; gradient < std::ssize(list.operations); ++gradient)
      sets[list.operations[gradient]] = *std::ranges::lower_bound(split, gradient);
  }
  form_buckets(graph, sets);
}

}  // namespace

const Pass passes::all_reduce_fusion{.name = "all_reduce_fusion", .run = fuse_all_reduces};

}  // namespace plait
