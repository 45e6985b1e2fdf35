// On a CPU, a matmul by a constant matrix becomes a `packed_matmul`, so that no run packs it again.

#include <cstring>
#include <map>
#include <utility>

#include "components/graph_optimizer/pass_list.hpp"
#include "interfaces/graph/operator.hpp"
#include "interfaces/graph/panels.hpp"

namespace plait {
namespace {

using namespace ir;

/// A smaller matrix is packed in no time.
constexpr std::int64_t least_packed_elements = 4096;

/// A mapped file's matrix is left alone, since a copy would be shared with nobody.
bool has_packable_weight(const Graph& graph, const Operation& matmul) {
  if (matmul.kind != Kind::matmul || matmul.is_ragged() || matmul.transposed[0] ||
      !matmul.wishes.cube.empty() || matmul.wishes.split_k == true)
    return false;
  const Form left = graph.form_of(matmul.inputs[0]);
  const Storage& weight = graph.storage_of(matmul.inputs[1]);
  return weight.role == Role::constant && weight.data->origin() == ConstantBytes::Origin::memory &&
         (weight.type == DataType::fp32 || weight.type == DataType::bf16) &&
         weight.shape.size() == 2 && graph.is_whole(matmul.inputs[1]) &&
         graph.tensors[matmul.inputs[1]].valid.empty() &&
         at_least(volume_of(weight.shape), least_packed_elements) &&
         at_least(graph.tensors[matmul.output()].shape.back(), panel_width) &&
         left.shape.back().is_constant() && left.is_full(left.shape.size() - 1) && !weight.nz &&
         !graph.storage_of(matmul.inputs[0]).nz && !graph.storage_of(matmul.output()).nz;
}

TensorId add_panels(Graph& graph, const Storage& weight, bool is_transposed) {
  const Sizes shape = swapped_if(is_transposed, weight.shape);
  const std::int64_t depth = shape[0].value();
  const std::int64_t columns = shape[1].value();
  const auto element = static_cast<std::int64_t>(size_of(weight.type));
  const std::int64_t in_word = 4 / element;
  const std::int64_t panels = divide_up(columns, panel_width);
  const std::int64_t steps = divide_up(depth, in_word);
  std::vector<std::byte> bytes(panels * steps * step_bytes);
  for (std::int64_t first = 0; first < columns; first += panel_width) {
    for (std::int64_t row = 0; row < depth; ++row) {
      std::byte* to = &bytes[(((first / panel_width * steps) + (row / in_word)) * step_bytes) +
                             (row % in_word * element)];
      for (std::int64_t at = first; at < std::min(first + panel_width, columns); ++at, to += 4)
        std::memcpy(
            to,
            &(*weight.data)[(is_transposed ? (at * depth) + row : (row * columns) + at) * element],
            element);
    }
  }
  return graph.add_shared_constant({weight.type, {panels, steps, step_bytes / element}},
                                   copy_constant(bytes));
}

void pack_weights(Graph& graph, const PassContext& context) {
  if (!context.profile.is_host()) return;
  const auto callee = operator_named(builtin_operators(), "packed_matmul");
  std::map<std::pair<StorageId, bool>, TensorId> packed;
  for (Operation& operation : std::exchange(graph.operations, {})) {
    if (!has_packable_weight(graph, operation)) {
      graph.operations.push_back(std::move(operation));
      continue;
    }
    const auto [entry, is_new] =
        packed.try_emplace({graph.root_of(operation.inputs[1]), operation.transposed[1]});
    if (is_new)
      entry->second = add_panels(graph, Storage(graph.storage_of(operation.inputs[1])),
                                 operation.transposed[1]);
    Builder build(graph, operation);
    const Attributes columns{{"columns", graph.tensors[operation.output()].shape.back()}};
    build.give(operation.output(),
               build.add({.kind = Kind::call,
                          .inputs = {operation.inputs[0], entry->second},
                          .call = std::make_shared<Invocation>(callee, columns)}));
  }
}

}  // namespace

const Pass passes::weight_packing{.name = "weight_packing", .run = pack_weights};

}  // namespace plait
