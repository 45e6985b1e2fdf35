#include "components/graph_optimizer/chain.hpp"

namespace plait {

using namespace ir;

Chain::Chain(const Graph& graph, const std::vector<Usage>& usage, std::span<const Operation> all) {
  std::map<TensorId, int> reads;  // Of what the chain writes.
  const auto meet = [&](TensorId tensor) {
    shape = broadcast(shape, graph.tensors[tensor].shape);
    if (size_of(graph.type_of(tensor)) > size_of(widest)) widest = graph.type_of(tensor);
  };
  for (const Operation& operation : all) {
    if (operation.kind != Kind::matmul) {
      operations.push_back(operation);
      for (const TensorId input : operation.inputs) {
        meet(input);
        if (reads.contains(input)) {
          ++reads[input];
        } else if (std::ranges::count(inputs, input) == 0) {
          inputs.push_back(input);
        }
      }
    }
    meet(operation.output());
    reads[operation.output()] = 0;
  }
  for (const auto& [tensor, count] : reads) {
    const StorageId root = graph.root_of(tensor);
    const bool stays_inside = root < usage.size() && count > 0 && usage[root].reads == count &&
                              graph.storages[root].role == Role::internal;
    if (!stays_inside) results.push_back(tensor);
  }
}

int Chain::buffers() const {
  std::map<TensorId, std::pair<std::size_t, std::size_t>> lives;
  for (std::size_t time = 0; time < operations.size(); ++time) {
    for (const TensorId input : operations[time].inputs) {
      const bool is_loaded = std::ranges::count(inputs, input) > 0;
      lives.try_emplace(input, is_loaded ? time : 0, time).first->second.second = time;
    }
    lives.try_emplace(operations[time].output(), time, time);
  }
  std::ptrdiff_t most = 1;
  for (std::size_t time = 0; time < operations.size(); ++time) {
    most = std::max(most, std::ranges::count_if(lives, [&](const auto& life) {
                      return life.second.first <= time && time <= life.second.second;
                    }));
  }
  return static_cast<int>(most);
}

void Chain::replace(TensorId tensor, TensorId by) {
  for (Operation& operation : operations) {
    std::ranges::replace(operation.inputs, tensor, by);
    std::ranges::replace(operation.outputs, tensor, by);
  }
  std::ranges::replace(inputs, tensor, by);
  std::ranges::replace(results, tensor, by);
}

void Chain::emit(Graph& graph, const Box& box, Tiles tiles) const {
  const auto store_if_result = [&](TensorId tensor) {
    if (std::ranges::count(results, tensor) > 0)
      store_tile(graph, tiles.at(tensor), tensor,
                 part_for(box, graph.tensors[tensor].shape).offset);
  };
  for (const auto& given : tiles) store_if_result(given.first);
  for (Operation operation : operations) {
    for (TensorId& input : operation.inputs) {
      if (!tiles.contains(input)) {
        const Box part = part_for(box, graph.tensors[input].shape);
        tiles[input] = load_tile(graph, input, part.offset, graph.form_of(input).part(part));
      }
      input = tiles[input];
    }
    const TensorId output = operation.output();
    const Form form = graph.form_of(output).part(part_for(box, graph.tensors[output].shape));
    if (operation.kind == Kind::map && operation.function == Elementwise::cast &&
        form == graph.form_of(operation.inputs[0])) {
      tiles[output] = operation.inputs[0];
    } else {
      operation.outputs = {tiles[output] = graph.add_tensor(form, Space::tile)};
      operation.wishes = {};
      graph.operations.push_back(std::move(operation));
    }
    store_if_result(output);
  }
}

Box part_for(const Box& tile, const Shape& shape) {
  Box part{Shape(shape.size()), shape};
  for (std::size_t axis = 0, from = tile.shape.size() - shape.size(); axis < shape.size();
       ++axis, ++from) {
    if (shape[axis] <= 1) continue;
    part.offset[axis] = tile.offset[from];
    part.shape[axis] = tile.shape[from];
  }
  return part;
}

TensorId load_tile(Graph& graph, TensorId tensor, const Shape& offset, const Form& form) {
  const TensorId tile = graph.add_tensor(form, Space::tile);
  graph.operations.push_back(
      {.kind = Kind::view, .inputs = {tensor}, .outputs = {tile}, .offset = offset});
  return tile;
}

void store_tile(Graph& graph, TensorId tile, TensorId tensor, const Shape& offset) {
  graph.operations.push_back(
      {.kind = Kind::assemble, .inputs = {tile}, .outputs = {tensor}, .offset = offset});
}

}  // namespace plait
