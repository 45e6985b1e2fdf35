#include "interfaces/graph/usage.hpp"

#include <unordered_map>

namespace plait::ir {

std::vector<Usage> usage_of(const Graph& graph) {
  std::vector<Usage> usage(graph.storages.size());
  const auto use = [&](TensorId tensor, int time) -> Usage& {
    Usage& of_root = usage[graph.root_of(tensor)];
    if (of_root.last_use < 0) of_root.tensor = tensor;
    of_root.has_one_tensor = of_root.has_one_tensor && of_root.tensor == tensor;
    of_root.has_alias = of_root.has_alias || graph.storage_of(tensor).alias;
    of_root.last_use = time;
    return of_root;
  };
  for (int time = 0; const Operation& operation : graph.operations) {
    for (const TensorId input : operation.inputs) {
      Usage& read = use(input, time);
      ++read.reads;
      read.first_read = std::min(read.first_read, time);
    }
    Usage& written = use(operation.output(), time);
    ++written.writes;
    written.first_write = std::min(written.first_write, time);
    written.last_write = time++;
    if (operation.adds_atomically()) written.is_written_once = false;
  }

  std::unordered_map<StorageId, std::vector<Box>> boxes;
  for (const Operation& operation : graph.operations) {
    const StorageId root = graph.root_of(operation.output());
    Usage& written = usage[root];
    if (written.writes == 1 || !written.is_written_once || operation.kind == Kind::multiply_add)
      continue;
    // Windows on different aliases cannot be compared.
    const TensorId first = graph.operations[written.first_write].output();
    written.is_written_once =
        graph.tensors[first].storage == graph.tensors[operation.output()].storage;
    if (written.is_written_once) boxes[root].push_back(box_written(graph, operation));
  }
  for (auto& [root, written] : boxes)
    usage[root].is_written_once = usage[root].is_written_once && are_apart(std::move(written));
  return usage;
}

bool is_value(const Graph& graph, const std::vector<Usage>& usage, TensorId tensor) {
  const Storage& storage = graph.storage_of(tensor);
  const Usage& use = usage[graph.root_of(tensor)];
  return storage.role == Role::internal && !storage.nz && !use.has_alias && use.has_one_tensor &&
         use.writes == 1 && use.first_read > use.first_write &&
         !graph.operations[use.first_write].reads_output() &&
         box_written(graph, graph.operations[use.first_write]).shape == storage.shape;
}

std::vector<std::vector<int>> predecessors_of(const Graph& graph) {
  std::vector<std::vector<int>> before(graph.operations.size());
  std::vector<int> last_writer(graph.storages.size(), -1);
  std::vector<std::vector<int>> readers_since(graph.storages.size());
  for (int time = 0; time < std::ssize(before); ++time) {
    const Operation& operation = graph.operations[time];
    const StorageId written = graph.root_of(operation.output());
    before[time] = std::exchange(readers_since[written], {});
    for (const TensorId input : operation.inputs) {
      before[time].push_back(last_writer[graph.root_of(input)]);
      readers_since[graph.root_of(input)].push_back(time);
    }
    before[time].push_back(std::exchange(last_writer[written], time));
    std::erase(before[time], -1);
  }
  return before;
}

std::vector<bool> possible_cuts(const Graph& graph, const std::vector<Usage>& usage) {
  std::vector<bool> cuts;
  int busy_until = -1;
  const auto hold = [&](TensorId tensor) {
    if (graph.space_of(tensor) != Space::ddr)
      busy_until = std::max(busy_until, usage[graph.root_of(tensor)].last_use);
  };
  for (const Operation& operation : graph.operations) {
    cuts.push_back(busy_until < std::ssize(cuts));
    std::ranges::for_each(operation.inputs, hold);
    hold(operation.output());
  }
  return cuts;
}

}  // namespace plait::ir
