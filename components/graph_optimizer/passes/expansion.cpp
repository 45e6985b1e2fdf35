// Turns each group of tensor operations into operations on tiles: views bring a tile's inputs into
// the core, and assembles take its results back to DDR. One tile's operations stand together.

#include <fmt/format.h>
#include <utility>

#include "components/graph_optimizer/matmul_tiles.hpp"
#include "components/graph_optimizer/pass_list.hpp"
#include "components/graph_optimizer/stage.hpp"
#include "interfaces/graph/layout.hpp"

namespace plait {
namespace {

using namespace ir;

using Members = std::span<const Operation>;
using Question = TilingQuestion;

bool is_expanded(const Graph& graph, const Operation& operation) {
  return !is_tiled(graph, operation) && !operation.adds_atomically() && !operation.multiplies() &&
         operation.kind != Kind::zero && operation.kind != Kind::reduce_acc &&
         operation.kind != Kind::to_l0 && !operation.is_collective();
}

/// Calls `visit(group)` for each; an operation that is not expanded is a group by itself.
template <class Visit>
void for_each_group(const Graph& graph, Members operations, Visit visit) {
  for (std::size_t first = 0, last = 1; first < operations.size(); first = last++) {
    const auto belongs = [&](const Operation& operation) {
      return operation.group >= 0 && operation.group == operations[first].group &&
             is_expanded(graph, operation) &&
             (operation.kind == Kind::map || operation.kind == Kind::reduce ||
              operation.kind == Kind::matmul);
    };
    while (last < operations.size() && belongs(operations[first]) && belongs(operations[last]))
      ++last;
    visit(operations.subspan(first, last - first));
  }
}

const Operation* find(Members group, Kind kind) {
  const auto found = std::ranges::find(group, kind, &Operation::kind);
  return found == group.end() ? nullptr : &*found;
}

bool is_copy(const Operation& operation) {
  return operation.views() || operation.assembles() || operation.kind == Kind::transpose ||
         operation.kind == Kind::reshape;
}

/// Axes can be merged where all operands lie evenly in memory, and are all valid.
bool may_merge_axes(const Graph& graph, const std::vector<Usage>& usage, Members group,
                    const Chain& chain) {
  const auto is_even = [&](TensorId tensor) {
    return graph.tensors[tensor].valid.empty() &&
           reshaped_layout(graph, tensor, {volume_of(graph.tensors[tensor].shape)});
  };
  const auto is_simple = [&](const Operation& operation) {
    return operation.kind == Kind::map && operation.wishes.vector.empty() &&
           graph.tensors[operation.output()].shape == chain.shape && is_even(operation.output()) &&
           usage[graph.root_of(operation.output())].writes == 1;
  };
  return volume_of(chain.shape) > 0 && std::ranges::all_of(group, is_simple) &&
         std::ranges::all_of(chain.inputs, is_even);
}

void ask_about(const Graph& graph, const std::vector<Usage>& usage, Members group,
               std::vector<Question>& questions) {
  const Operation& first = group[0];
  const auto shape_of = [&](TensorId tensor) { return graph.tensors[tensor].shape; };
  if (is_copy(first) || first.kind == Kind::gather) {
    const DataType type = std::max(graph.type_of(first.inputs[0]), graph.type_of(first.output()),
                                   [](DataType a, DataType b) { return size_of(a) < size_of(b); });
    Question question{.type = type,
                      .shapes = {box_written(graph, first).shape},
                      .buffers = 2,
                      .keeps_axes = true,
                      .tile = first.wishes.vector};
    questions.push_back(question);
    question.shapes = {shape_of(first.inputs[0])};
    if (first.kind == Kind::reshape) questions.push_back(question);
    return;
  }
  const Chain chain(graph, usage, group);
  Question question{.type = chain.widest,
                    .shapes = {chain.shape},
                    .buffers = std::max(chain.buffers(), 2),
                    .keeps_axes = true,
                    .tile = first.wishes.vector};
  if (const Operation* matmul = find(group, Kind::matmul)) {
    questions.push_back(
        {.kind = Question::Kind::matmul,
         .type = graph.type_of(matmul->inputs[0]),
         .shapes = {swapped_if(matmul->transposed[0], shape_of(matmul->inputs[0])),
                    swapped_if(matmul->transposed[1], shape_of(matmul->inputs[1]))},
         .right_is_transposed = matmul->transposed[1] == has_unit_stride(graph, matmul->inputs[1]),
         .tile = matmul->wishes.cube,
         .split_k = graph.storage_of(matmul->output()).nz ? false : matmul->wishes.split_k});
    ++question.buffers;
  } else if (group.size() == 1 && first.kind == Kind::reduce) {
    question.kind = Question::Kind::reduction;
    question.axis = static_cast<int>(first.axes[0]);
  } else if (may_merge_axes(graph, usage, group, chain)) {
    question.keeps_axes = false;
    question.shapes.clear();
    for (const TensorId input : chain.inputs) question.shapes.push_back(shape_of(input));
  } else {
    question.whole_rows = find(group, Kind::reduce) != nullptr;
  }
  questions.push_back(std::move(question));
}

class Expansion {
 public:
  Expansion(Graph& graph, std::span<const Tiling> tilings)
      : graph_(graph), usage_(usage_of(graph)), tilings_(tilings) {}

  void run() {
    const std::vector<Operation> before = std::exchange(graph_.operations, {});
    for_each_group(graph_, before, [this](Members group) {
      if (is_expanded(graph_, group[0])) return expand(group);
      graph_.operations.push_back(group[0]);
    });
  }

 private:
  const Tiling& next_tiling() { return tilings_[answered_++]; }

  void expand(Members group) {
    const Operation& first = group[0];
    if (is_copy(first)) return expand_copy(first);
    if (first.kind == Kind::gather) return expand_gather(first);
    const Tiling& tiling = next_tiling();
    if (const Operation* matmul = find(group, Kind::matmul))
      return expand_matmul(graph_, usage_, group, *matmul, tiling, next_tiling().tile);
    if (group.size() == 1 && first.kind == Kind::reduce)
      return expand_reduction(first, tiling.tile);
    Chain chain(graph_, usage_, group);
    if (tiling.shape != chain.shape) merge_axes(chain, tiling);
    expand_chain(graph_, chain, tiling.tile);
  }

  void merge_axes(Chain& chain, const Tiling& tiling) {
    const auto reshape = [&](TensorId tensor, const Shape& shape) {
      chain.replace(tensor, add_alias(graph_, {graph_.type_of(tensor), shape},
                                      reshaped_layout(graph_, tensor, shape).value()));
    };
    for (std::size_t i = 0; i < chain.inputs.size(); ++i)
      reshape(chain.inputs[i], tiling.inputs.at(i));
    for (const Operation& operation : chain.operations) reshape(operation.output(), tiling.shape);
    chain.shape = tiling.shape;
  }

  void copy(TensorId from, TensorId to, const Shape& tile) {
    const std::array cast{Operation{.inputs = {from}, .outputs = {to}}};
    expand_chain(graph_, Chain(graph_, usage_, cast), tile);
  }

  void expand_copy(const Operation& operation) {
    const TensorId from = operation.inputs[0];
    const TensorId to = operation.output();
    const Form read = graph_.form_of(from);
    const Form written = graph_.form_of(to);
    const Shape& tile = next_tiling().tile;
    if (operation.kind == Kind::transpose)
      return copy(add_alias(graph_, written, transposed_layout(graph_, from, operation.axes)), to,
                  tile);
    if (operation.kind != Kind::reshape) {
      const Box box{operation.offset.value_or(Shape(read.shape.size())),
                    operation.views() ? written.shape : read.shape};
      const TensorId window = graph_.add_window(operation.views() ? from : to, box);
      graph_.tensors[window].valid = copied_form(graph_, operation).valid;
      return operation.views() ? copy(window, to, tile) : copy(from, window, tile);
    }
    const Shape& tile_of_input = next_tiling().tile;
    if (const auto layout = reshaped_layout(graph_, from, written.shape))
      return copy(add_alias(graph_, written, *layout), to, tile);
    if (const auto layout = reshaped_layout(graph_, to, read.shape))
      return copy(from, add_alias(graph_, read, *layout), tile_of_input);
    const TensorId packed = graph_.add_tensor(read);
    copy(from, packed, tile_of_input);
    copy(add_alias(graph_, written, reshaped_layout(graph_, packed, written.shape).value()), to,
         tile);
  }

  /// Rows go from DDR to DDR, since nothing is computed on them.
  void expand_gather(const Operation& gather) {
    const Shape shape = graph_.tensors[gather.output()].shape;
    Shape tile = next_tiling().tile;
    tile.back() = shape.back();
    add_stage(graph_, shape, tile, 1, [&](const Box& box) {
      const Box of_indices{{box.offset.begin(), box.offset.end() - 1},
                           {box.shape.begin(), box.shape.end() - 1}};
      graph_.operations.push_back(
          {.kind = Kind::gather,
           .inputs = {gather.inputs[0], graph_.add_window(gather.inputs[1], of_indices)},
           .outputs = {graph_.add_window(gather.output(), box)}});
    });
  }

  /// While a tile does not have all of the axis, the tiles' results are folded once more.
  void expand_reduction(Operation reduce, Shape tile) {
    const std::int64_t axis = reduce.axes[0];
    const TensorId result = reduce.output();
    tile[axis] = std::max<std::int64_t>(tile[axis], 2);
    reduce.wishes = {};
    for (TensorId from = reduce.inputs[0], to = 0; from != result; from = to) {
      const Form input = graph_.form_of(from);
      Shape covered = input.shape;
      covered[axis] = std::max<std::int64_t>(covered[axis], 1);
      Form partial = graph_.form_of(result);
      partial.shape[axis] = divide_up(covered[axis], tile[axis]);
      if (!partial.valid.empty()) partial.valid[axis] = {0, partial.shape[axis]};
      to = partial.shape[axis] == 1 ? result : graph_.add_tensor(partial);
      add_stage(graph_, covered, tile, 3, [&](Box box) {
        box.shape[axis] = std::min(box.shape[axis], input.shape[axis]);
        reduce.inputs = {load_tile(graph_, from, box.offset, input.part(box))};
        box.offset[axis] /= tile[axis];
        box.shape[axis] = 1;
        reduce.outputs = {graph_.add_tensor(partial.part(box), Space::tile)};
        graph_.operations.push_back(reduce);
        store_tile(graph_, reduce.output(), to, box.offset);
      });
    }
  }

  Graph& graph_;
  std::vector<Usage> usage_;
  std::span<const Tiling> tilings_;
  std::size_t answered_ = 0;
};

void check_expandable(const Graph& graph) {
  for (const Operation& operation : graph.operations) {
    const bool is_simple = operation.kind == Kind::reduce
                               ? operation.keep_axes && operation.axes.size() == 1
                               : operation.kind == Kind::map || operation.kind == Kind::matmul ||
                                     operation.kind == Kind::gather || is_copy(operation);
    if (!is_simple && is_expanded(graph, operation))
      refuse(fmt::format("it cannot tile this {}; run lowering first", name_of(operation)));
  }
}

std::vector<Question> questions(const Graph& graph) {
  const std::vector<Usage> usage = usage_of(graph);
  std::vector<Question> all;
  for_each_group(graph, graph.operations, [&](Members group) {
    if (is_expanded(graph, group[0])) ask_about(graph, usage, group, all);
  });
  return all;
}

void expand_to_tiles(Graph& graph, const PassContext& context) {
  Expansion(graph, context.tilings).run();
}

}  // namespace

const Pass passes::expansion{.name = "expansion",
                             .pre_check = check_expandable,
                             .questions = questions,
                             .run = expand_to_tiles};

}  // namespace plait
