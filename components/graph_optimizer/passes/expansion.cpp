// Turns each group of tensor operations into a kernel, with a point for each tile. On a chip, views
// bring a tile's inputs into the core, and assembles take its results back to DDR. On a CPU it
// works on windows of the tensors themselves.

#include <fmt/format.h>
#include <utility>

#include "components/graph_optimizer/matmul_tiles.hpp"
#include "components/graph_optimizer/panel_tiles.hpp"
#include "components/graph_optimizer/pass_list.hpp"
#include "components/graph_optimizer/reduction_tiles.hpp"
#include "interfaces/graph/conditions.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/panels.hpp"

namespace plait {
namespace {

using namespace ir;

using Members = std::span<const Operation>;
using Question = TilingQuestion;

bool is_expanded(const Graph& graph, const Operation& operation) {
  return !is_tiled(graph, operation) && !operation.is_control() && !operation.adds_atomically() &&
         !operation.multiplies() && operation.kind != Kind::reduce_acc &&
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
              is_product(operation));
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
  return operation.views() || operation.assembles() || operation.rearranges();
}

/// These go straight to DDR, since nothing is computed on their results.
bool only_writes(const Operation& operation) {
  return operation.kind == Kind::gather || operation.kind == Kind::zero ||
         operation.kind == Kind::iota;
}

bool ends_with_its_reduction(Members group) { return find(group, Kind::reduce) == &group.back(); }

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
  return is_constant(chain.shape) && volume_of(chain.shape) != 0 &&
         std::ranges::all_of(group, is_simple) && std::ranges::all_of(chain.inputs, is_even);
}

void ask_about(const Graph& graph, const Surroundings& surroundings, Members group,
               std::vector<Question>& questions) {
  const Operation& first = group[0];
  const auto shape_of = [&](TensorId tensor) { return typical(graph.tensors[tensor].shape); };
  if (is_copy(first) || only_writes(first)) {
    const DataType type =
        std::max(graph.type_of(first.inputs.empty() ? first.output() : first.inputs[0]),
                 graph.type_of(first.output()),
                 [](DataType a, DataType b) { return size_of(a) < size_of(b); });
    Question question{.type = type,
                      .shapes = {typical(box_written(graph, first).shape)},
                      .buffers = 2,
                      .keeps_axes = true,
                      .tile = first.wishes.vector};
    questions.push_back(question);
    if (first.kind != Kind::reshape) return;
    question.shapes = {shape_of(first.inputs[0])};
    return questions.push_back(question);
  }
  const Chain chain(graph, surroundings, group);
  Question question{.type = chain.widest,
                    .shapes = {typical(chain.shape)},
                    .buffers = std::max(chain.buffers(), 2),
                    .keeps_axes = true,
                    .tile = first.wishes.vector};
  if (const Operation* matmul = find(group, Kind::matmul)) {
    std::ranges::move(matmul_questions(graph, *matmul), std::back_inserter(questions));
    ++question.buffers;
  } else if (find(group, Kind::call) != nullptr) {
    ++question.buffers;
  } else if (ends_with_its_reduction(group)) {
    question.kind = Question::Kind::reduction;
    question.axis = static_cast<int>(group.back().axes[0]);
  } else if (may_merge_axes(graph, surroundings.usage, group, chain)) {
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
  Expansion(Graph& graph, const PassContext& context)
      : graph_(graph), surroundings_(graph, context.profile.is_host()), context_(context) {}

  void run() {
    const std::vector<Operation> before = std::exchange(graph_.operations, {});
    for_each_group(graph_, before, [this](Members group) {
      if (is_expanded(graph_, group[0])) return expand(group);
      graph_.operations.push_back(group[0]);
    });
  }

 private:
  /// Less is not worth handing to another core.
  static constexpr std::int64_t least_shared_elements = 8192;

  std::span<const Tiling> next_tilings(std::size_t count) {
    return context_.tilings.subspan(std::exchange(answered_, answered_ + count), count);
  }
  const Tiling& next_tiling() { return next_tilings(1)[0]; }

  /// With names on a CPU, the answer only says how much a tile holds. Its shape follows in each
  /// run, and so does a smaller tile where the cores would otherwise lack work.
  [[nodiscard]] Sizes tile_for(const Sizes& shape, const Tiling& tiling, const Operation& first,
                               bool whole_rows = false) const {
    if (is_constant(shape) || !surroundings_.is_host || !first.wishes.vector.empty())
      return tiling.tile;
    const std::int64_t most = std::max(volume_of(tiling.tile), least_shared_elements);
    const int cores = first.in_kernel ? 1 : context_.profile.vector_cores;
    const Size share = count_steps(volume_of(shape), std::int64_t{2} * cores);
    return tile_within(shape, cores == 1 ? most : clamp(share, least_shared_elements, most),
                       whole_rows);
  }

  void expand(Members group) {
    const Operation& first = group[0];
    Builder build(graph_, {.in_kernel = first.in_kernel, .label = first.label, .line = first.line});
    if (is_copy(first)) return expand_copy(build, first);
    if (only_writes(first)) return expand_write(build, first);
    if (const Operation* matmul = find(group, Kind::matmul)) {
      const auto cubes = next_tilings(matmul_questions(graph_, *matmul).size());
      return expand_matmul(build, surroundings_, group, *matmul, cubes, next_tiling().tile,
                           first.in_kernel ? context_.profile.with_one_core() : context_.profile);
    }
    const Tiling& tiling = next_tiling();
    if (const Operation* product = find(group, Kind::call))
      return expand_panel_product(build, surroundings_, group, *product, tiling.tile,
                                  first.in_kernel ? 1 : context_.profile.cube_cores);
    Chain chain(graph_, surroundings_, group);
    if (ends_with_its_reduction(group)) {
      const bool folds_rows = group.back().axes[0] + 1 == std::ssize(chain.shape);
      Sizes tile = folds_rows ? tile_for(chain.shape, tiling, first) : tiling.tile;
      if (folds_rows && chain.shape.back().is_constant()) tile.back() = tiling.tile.back();
      return expand_reduction(build, surroundings_, group, tile);
    }
    if (is_constant(chain.shape) && tiling.shape != chain.shape) merge_axes(chain, tiling);
    chain.expand(build, tile_for(chain.shape, tiling, first, find(group, Kind::reduce) != nullptr));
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

  void expand_copy(Builder& build, const Operation& operation) {
    const auto copy = [&](TensorId from, TensorId to, const Tiling& tiling) {
      const std::array cast{Operation{.inputs = {from}, .outputs = {to}}};
      const Chain chain(graph_, surroundings_, cast);
      chain.expand(build, tile_for(chain.shape, tiling, operation));
    };
    const TensorId from = operation.inputs[0];
    const TensorId to = operation.output();
    const Form read = graph_.form_of(from);
    const Form written = graph_.form_of(to);
    const Tiling& tiling = next_tiling();
    if (!operation.rearranges()) {
      const Form moved = copied_form(graph_, operation);
      const TensorId window = graph_.add_window(
          operation.views() ? from : to,
          {operation.offset.value_or(Sizes(read.shape.size())), moved.shape, moved.valid});
      return operation.views() ? copy(window, to, tiling) : copy(from, window, tiling);
    }
    const Tiling& of_input = operation.kind == Kind::reshape ? next_tiling() : tiling;
    if (const auto layout = layout_in_input(graph_, operation))
      return copy(add_alias(graph_, written, *layout), to, tiling);
    if (const auto layout = reshaped_layout(graph_, to, read.shape))
      return copy(from, add_alias(graph_, read, *layout), of_input);
    const TensorId packed = build.intermediate(read);
    copy(from, packed, of_input);
    copy(add_alias(graph_, written, reshaped_layout(graph_, packed, written.shape).value()), to,
         tiling);
  }

  void expand_write(Builder& build, Operation operation) {
    const Form form = graph_.form_of(operation.output());
    const bool gathers = operation.kind == Kind::gather;
    Sizes tile = tile_for(form.shape, next_tiling(), operation, gathers);
    if (gathers) tile.back() = form.shape.back();
    for_each_tile(build, {form.shape, tile}, [&](Box box) {
      operation.outputs = {graph_.add_window(operation.output(), box)};
      if (operation.kind == Kind::iota && !form.shape.empty())
        operation.sizes[0] = operation.sizes[0] + (box.offset.back() * operation.sizes[1]);
      if (gathers) {
        for (Sizes* sizes : {&box.offset, &box.shape, &box.valid}) sizes->pop_back();
        operation.inputs[1] = graph_.add_window(operation.inputs[1], box);
      }
      operation.group = -1;
      build.append(operation);
    });
  }

  Graph& graph_;
  Surroundings surroundings_;
  const PassContext& context_;
  std::size_t answered_ = 0;
};

void check_expandable(const Graph& graph) {
  for (const Operation& operation : graph.operations) {
    const bool is_simple = operation.kind == Kind::reduce
                               ? operation.keep_axes && operation.axes.size() == 1
                               : operation.kind == Kind::map || is_product(operation) ||
                                     only_writes(operation) || is_copy(operation);
    if (!is_simple && is_expanded(graph, operation))
      refuse(fmt::format("it cannot tile this {}; run lowering first", name_of(operation)));
  }
}

std::vector<Question> questions(const Graph& graph) {
  const Surroundings surroundings(graph, false);
  std::vector<Question> all;
  for_each_group(graph, graph.operations, [&](Members group) {
    const std::size_t first = all.size();
    if (is_expanded(graph, group[0])) ask_about(graph, surroundings, group, all);
    for (Question& question : std::span(all).subspan(first))
      question.is_for_one_core = group[0].in_kernel;
  });
  return all;
}

void expand_to_tiles(Graph& graph, const PassContext& context) {
  keep_conditions(graph);
  Expansion(graph, context).run();
}

}  // namespace

const Pass passes::expansion{.name = "expansion",
                             .pre_check = check_expandable,
                             .questions = questions,
                             .run = expand_to_tiles};

}  // namespace plait
