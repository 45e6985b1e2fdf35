// Where two tensor operations do the same to the same inputs, the first one's value serves for
// both. Tiles are left alone, since sharing one would tie two cores' work together.

#include <numeric>
#include <unordered_map>

#include "components/graph_optimizer/pass_list.hpp"
#include "interfaces/graph/operator.hpp"
#include "interfaces/graph/scopes.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait {
namespace {

using namespace ir;

std::size_t hash_of(const Graph& graph, const Operation& operation) {
  std::size_t hash = (static_cast<std::size_t>(operation.kind) << 8U) +
                     static_cast<std::size_t>(operation.function);
  const auto mix = [&](std::size_t number) { hash = (hash ^ number) * 0x100000001b3U; };
  std::ranges::for_each(operation.inputs, mix);
  std::ranges::for_each(operation.axes, mix);
  for (const Sizes& sizes :
       {operation.offset.value_or(operation.sizes), graph.tensors[operation.output()].shape}) {
    for (const Size& size : sizes) mix(detail::SizeParts::constant_of(size));
  }
  return hash;
}

bool does_the_same(const Graph& graph, const Operation& first, Operation second) {
  const bool same_form = graph.form_of(first.output()) == graph.form_of(second.output());
  second.outputs = first.outputs;
  if (first.call && second.call && *first.call == *second.call) second.call = first.call;
  second.label = first.label;
  return same_form && first == second;
}

void merge_common_subexpressions(Graph& graph, const PassContext& /*context*/) {
  const std::vector<Usage> usage = usage_of(graph);
  const Scopes scopes(graph);
  std::vector<bool> replaceable(graph.operations.size());
  for (int time = 0; const Operation& operation : graph.operations) {
    const auto is_final = [&](TensorId input) {
      return usage[graph.root_of(input)].last_write < time;
    };
    replaceable[time] = !is_tiled(graph, operation) && !operation.on_pieces &&
                        scopes.around(time) == Scopes::none && !operation.is_collective() &&
                        operation.outputs.size() == 1 &&
                        is_value(graph, usage, operation.output()) &&
                        std::ranges::all_of(operation.inputs, is_final);
    // A bucket is made of its members' own inputs.
    if (operation.collective && operation.collective->bucket >= 0) {
      for (const TensorId input : operation.inputs) {
        if (const int writer = usage[graph.root_of(input)].last_write; writer >= 0)
          replaceable[writer] = false;
      }
    }
    ++time;
  }
  std::vector<TensorId> stand_in(graph.tensors.size());
  std::iota(stand_in.begin(), stand_in.end(), 0);
  std::unordered_multimap<std::size_t, std::size_t> seen;
  std::vector<Operation> kept;
  for (std::size_t time = 0; time < graph.operations.size(); ++time) {
    Operation& operation = graph.operations[time];
    for (TensorId& input : operation.inputs) input = stand_in[input];
    if (replaceable[time]) {
      const std::size_t hash = hash_of(graph, operation);
      const auto [begin, end] = seen.equal_range(hash);
      const auto twin = std::find_if(begin, end, [&](const auto& entry) {
        return does_the_same(graph, kept[entry.second], operation);
      });
      if (twin != end) {
        stand_in[operation.output()] = kept[twin->second].output();
        continue;
      }
      seen.emplace(hash, kept.size());
    }
    kept.push_back(std::move(operation));
  }
  graph.operations = std::move(kept);
}

}  // namespace

const Pass passes::common_subexpressions{.name = "common_subexpressions",
                                         .run = merge_common_subexpressions};

}  // namespace plait
