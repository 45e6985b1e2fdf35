// Cuts a matmul that only feeds an all-reduce or a reduce-scatter into *bands*, each with a
// collective of its own. A finished band then travels while later ones compute.
//
// The bands follow from the result's shape alone, since all ranks must cut alike, whatever their
// caches and threads. Bands of rows arrive straight in the result. Bands of columns cost a copy,
// but also suit a short matrix, and have a part of each rank's block.
//
// A matmul beside an all-gather or an all-to-all is cut too, but that call stays one.

#include <fmt/format.h>

#include <utility>

#include "components/graph_optimizer/buckets.hpp"
#include "components/graph_optimizer/matmul_bands.hpp"
#include "components/graph_optimizer/pass_list.hpp"
#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/scopes.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait {
namespace {

using namespace ir;

struct Cut {
  bool along_rows = false;
  std::int64_t extent = 0;
  std::int64_t bands = 1;
};

Cut cut_for(const Graph& graph, const Scopes& scopes, const std::vector<Usage>& usage,
            const Operation& collective) {
  const CollectiveNode* node = collective.collective.get();
  if (node == nullptr || node->bucket >= 0 || collective.on_pieces) return {};
  const bool is_all_reduce = node->kind == CollectiveNode::Kind::all_reduce;
  if (!is_all_reduce && node->kind != CollectiveNode::Kind::reduce_scatter) return {};
  const TensorId product = collective.inputs[0];
  const Usage& use = usage[graph.root_of(product)];
  if (!is_value(graph, usage, product) || use.reads != 1 || !graph.tensors[product].valid.empty() ||
      !is_constant(graph.tensors[product].shape))
    return {};
  const Operation& matmul = graph.operations[use.first_write];
  const auto can_be_viewed = [&](TensorId operand) {
    return !graph.storage_of(operand).nz &&
           usage[graph.root_of(operand)].last_write < use.first_write;
  };
  if (matmul.kind != Kind::matmul || matmul.is_ragged() ||
      scopes.around(use.first_write) != Scopes::none ||
      !std::ranges::all_of(matmul.inputs, can_be_viewed))
    return {};
  const Shape shape = values_of(graph.tensors[product].shape);
  const bool along_rows = is_all_reduce && shape.size() == 2 && shape[0] >= 2 * least_band_width;
  const std::int64_t extent = along_rows ? shape[0] : shape.back();
  return {along_rows, extent,
          std::min({most_bands, bytes_of(graph, product).value() / least_band_bytes,
                    extent / least_band_width})};
}

void cut_before_reductions(Graph& graph) {
  const std::vector<Usage> usage = usage_of(graph);
  const Scopes scopes(graph);
  std::vector<Cut> cuts;
  std::vector<bool> is_replaced(graph.operations.size());
  const auto writer_for = [&](const Operation& collective) {
    return usage[graph.root_of(collective.inputs[0])].first_write;
  };
  for (const Operation& operation : graph.operations) {
    if (cuts.emplace_back(cut_for(graph, scopes, usage, operation)).bands > 1)
      is_replaced[writer_for(operation)] = true;
  }
  int bucket = unused_bucket(graph);
  const std::vector<Operation> old = std::exchange(graph.operations, {});
  for (std::size_t time = 0; time < old.size(); ++time) {
    const Cut& cut = cuts[time];
    if (cut.bands <= 1) {
      if (!is_replaced[time]) graph.operations.push_back(old[time]);
      continue;
    }
    const Operation& matmul = old[writer_for(old[time])];
    const std::int64_t axis =
        cut.along_rows ? 0 : std::ssize(graph.tensors[matmul.output()].shape) - 1;
    const Form sums{graph.type_of(matmul.output())};
    std::vector<TensorId> results;
    const std::int64_t width = round_up(divide_up(cut.extent, cut.bands), 32);
    for (std::int64_t start = 0; start < cut.extent; start += width) {
      Operation band = old[time];
      CollectiveNode& node = edit_node(band);
      node.name = fmt::format("{}/{}", node_name(band), start / width);
      node.bucket = bucket++;  // So that no pass fuses it, or cuts it again.
      const std::int64_t end = std::min(start + width, cut.extent);
      band.inputs = {emit(graph, band_of(graph, matmul, axis, start, end), sums)};
      results.push_back(emit(graph, std::move(band)));
    }
    graph.operations.push_back(concat_of(std::move(results), axis, old[time].output()));
  }
}

void pipeline_collectives(Graph& graph, const PassContext& context) {
  if (std::ranges::none_of(graph.operations, &Operation::is_collective)) return;
  cut_before_reductions(graph);
  // Only a CPU's calls can run beside the kernels that use their buffers.
  if (context.profile.is_host()) cut_beside_exchanges(graph, context.fusion);
}

}  // namespace

const Pass passes::collective_pipelining{.name = "collective_pipelining",
                                         .run = pipeline_collectives};

}  // namespace plait
