#include "components/graph_optimizer/chain.hpp"

#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/panels.hpp"

namespace plait {

using namespace ir;

Surroundings::Surroundings(const Graph& graph, bool host) : usage(usage_of(graph)), is_host(host) {
  for (const Operation& operation : graph.operations) {
    if (operation.kind == Kind::atomic_rmw) addends.insert(graph.root_of(operation.inputs[0]));
  }
}

bool Surroundings::is_direct(const Graph& graph, TensorId tensor, bool any_strides) const {
  const Storage& storage = graph.storage_of(tensor);
  return is_host && !storage.nz && !addends.contains(graph.root_of(tensor)) &&
         (any_strides || has_unit_stride(graph, tensor) || storage.alias->strides.back() == 0);
}

Chain::Chain(const Graph& graph, const Surroundings& surroundings, std::span<const Operation> all)
    : surroundings_(surroundings) {
  const std::vector<Usage>& usage = surroundings.usage;
  std::map<TensorId, int> reads;  // Of what the chain writes.
  const auto meet = [&](TensorId tensor) {
    shape = broadcast(shape, graph.tensors[tensor].shape);
    if (size_of(graph.type_of(tensor)) > size_of(widest)) widest = graph.type_of(tensor);
  };
  for (const Operation& operation : all) {
    if (!is_product(operation)) {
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

Sizes Chain::extents(const Graph& graph) const {
  Sizes most(shape.size());
  for (const TensorId result : results) {
    const Form form = graph.form_of(result);
    if (form.shape != shape) return shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      most[axis] = Size::max(most[axis], form.count(axis));
  }
  return most;
}

void Chain::emit(Builder& build, const Box& box, Tiles tiles,
                 const std::optional<Box>& last_part) const {
  Graph& graph = build.graph();
  const auto is_result = [&](TensorId tensor) { return std::ranges::count(results, tensor) > 0; };
  const auto part_of = [&](TensorId tensor) {
    return last_part && tensor == operations.back().output()
               ? *last_part
               : part_for(box, graph.tensors[tensor].shape);
  };
  const auto is_direct = [&](TensorId tensor) {
    return surroundings_.is_direct(graph, tensor, operations.size() == 1);
  };
  for (const auto& [tensor, tile] : tiles) {
    if (is_result(tensor)) store_tile(build, tile, tensor, part_of(tensor).offset);
  }
  for (Operation operation : operations) {
    for (TensorId& input : operation.inputs) {
      if (!tiles.contains(input)) {
        const Box part = part_of(input);
        tiles[input] = is_direct(input)
                           ? graph.add_window(input, part)
                           : load_tile(build, input, part.offset, build.form(input).part(part));
      }
      input = tiles[input];
    }
    const TensorId output = operation.output();
    const Box part = part_of(output);
    const Form form = build.form(output).part(part);
    const bool goes_home = is_result(output) && is_direct(output);
    const bool changes_nothing = operation.kind == Kind::map &&
                                 operation.function == Elementwise::cast &&
                                 form == build.form(operation.inputs[0]);
    const bool is_loaded = is_in_core(graph.space_of(operation.inputs[0]));
    if (changes_nothing && (!is_result(output) || (!goes_home && is_loaded))) {
      tiles[output] = operation.inputs[0];
    } else {
      operation.outputs = {tiles[output] =
                               goes_home ? graph.add_window(output, part) : build.tile(form)};
      operation.group = -1;
      build.append(std::move(operation));
    }
    if (is_result(output) && !goes_home) store_tile(build, tiles[output], output, part.offset);
  }
}

void Chain::expand(Builder& build, const Sizes& tile) const {
  TileGrid grid{shape, tile, extents(build.graph())};
  // Rows of no elements need no points, unless something is made of each.
  const auto is_whole = [&](TensorId result) { return build.form(result).shape == shape; };
  if (!shape.empty() && tile.back() == shape.back() && std::ranges::all_of(results, is_whole))
    grid.is_chosen = Size::min(shape.back(), 1);
  for_each_tile(build, grid, [&](const Box& box) { emit(build, box); });
}

}  // namespace plait
