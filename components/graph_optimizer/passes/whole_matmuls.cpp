// On a GPU, a large matmul is not cut into tiles. It becomes a kernel of its own, which the device
// hands to its library. Nothing is fused across a kernel, so the matmul moves ahead of the
// operations that it does not need, and those can still join the ones after it.

#include <set>
#include <utility>

#include "components/graph_optimizer/pass_list.hpp"
#include "components/graph_optimizer/tiles.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait {
namespace {

using namespace ir;

/// Below this, a launch less and a fused epilogue count for more than the library's speed.
constexpr double least_library_products = 0x1p21;
constexpr std::ptrdiff_t most_overtaken = 64;

bool suits_library(const Graph& graph, const Operation& matmul) {
  if (matmul.kind != Kind::matmul || matmul.in_kernel || is_tiled(graph, matmul) ||
      !matmul.wishes.cube.empty() || matmul.wishes.split_k == true)
    return false;
  const DataType type = graph.type_of(matmul.inputs[0]);
  const DataType result = graph.type_of(matmul.output());
  const auto is_nz = [&](TensorId tensor) { return graph.storage_of(tensor).nz; };
  if (!is_float(type) || (result != type && result != DataType::fp32) || is_nz(matmul.output()) ||
      std::ranges::any_of(matmul.inputs, is_nz))
    return false;
  const Shape shape = typical(graph.tensors[matmul.output()].shape);
  const Sizes left = swapped_if(matmul.transposed[0], graph.tensors[matmul.inputs[0]].shape);
  auto products = static_cast<double>(typical(left).back());
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    products *=
        static_cast<double>(std::max<std::int64_t>(shape[axis], axis + 2 < shape.size() ? 1 : 16));
  return products >= least_library_products;
}

/// Whether the next operation only rounds the matmul's result to its operands' type.
bool is_rounded_by(const Graph& graph, const std::vector<Usage>& usage, const Operation& matmul,
                   const Operation& next) {
  const auto shares_storage = [&](TensorId input) {
    return graph.root_of(input) == graph.root_of(next.output());
  };
  return next.kind == Kind::map && next.function == Elementwise::cast &&
         next.inputs == matmul.outputs && is_value(graph, usage, matmul.output()) &&
         usage[graph.root_of(matmul.output())].reads == 1 &&
         graph.type_of(next.output()) == graph.type_of(matmul.inputs[0]) &&
         graph.tensors[next.output()].shape == graph.tensors[matmul.output()].shape &&
         graph.tensors[next.output()].valid == graph.tensors[matmul.output()].valid &&
         std::ranges::none_of(matmul.inputs, shares_storage);
}

/// Takes from the end of the list the operations that may as well come after the matmul.
std::vector<Operation> take_overtaken(Graph& graph, const Operation& matmul) {
  std::set<StorageId> read;
  std::set<StorageId> written;
  const auto keep_ahead = [&](const Operation& operation) {
    for (const TensorId input : operation.inputs) read.insert(graph.root_of(input));
    for (const TensorId output : operation.outputs) written.insert(graph.root_of(output));
  };
  const auto is_written = [&](TensorId tensor) { return written.contains(graph.root_of(tensor)); };
  const auto is_used = [&](TensorId tensor) {
    return is_written(tensor) || read.contains(graph.root_of(tensor));
  };
  keep_ahead(matmul);
  std::vector<Operation> overtaken;
  std::vector<Operation>& list = graph.operations;
  const std::ptrdiff_t end = std::max<std::ptrdiff_t>(std::ssize(list) - most_overtaken, 0);
  for (std::ptrdiff_t at = std::ssize(list); at-- > end;) {
    Operation& operation = list[at];
    if (operation.is_control() || operation.is_collective() || is_tiled(graph, operation)) break;
    if (std::ranges::any_of(operation.outputs, is_used) ||
        std::ranges::any_of(operation.inputs, is_written)) {
      keep_ahead(operation);
    } else {
      overtaken.insert(overtaken.begin(), std::move(operation));
      list.erase(list.begin() + at);
    }
  }
  return overtaken;
}

void keep_matmuls_whole(Graph& graph, const PassContext& context) {
  if (!context.profile.is_gpu()) return;
  const std::vector<Usage> usage = usage_of(graph);
  std::vector<Operation>& list = graph.operations;
  std::vector<bool> is_rounded(list.size());
  for (std::size_t i = 0; i + 1 < list.size(); ++i)
    is_rounded[i] =
        suits_library(graph, list[i]) && is_rounded_by(graph, usage, list[i], list[i + 1]);
  std::vector<Operation> before = std::exchange(list, {});
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (!suits_library(graph, before[i])) {
      list.push_back(std::move(before[i]));
      continue;
    }
    Operation matmul = std::move(before[i]);
    if (is_rounded[i]) matmul.outputs = before[++i].outputs;
    std::vector<Operation> overtaken = take_overtaken(graph, matmul);
    matmul.on_pieces = false;
    Builder build(graph, matmul);
    build.kernel({}, [&](const Sizes& /*point*/) { build.append(matmul); });
    std::ranges::move(overtaken, std::back_inserter(list));
  }
}

}  // namespace

const Pass passes::whole_matmuls{.name = "whole_matmuls", .run = keep_matmuls_whole};

}  // namespace plait
