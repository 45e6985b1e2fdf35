// A user's kernel is recorded as one point. This *dissolves* it into what all cores share: each
// outermost `parallel` becomes a kernel, and the operations around those become the graph's own.
//
// A loop or a branch becomes a kernel of one point, unless it holds a `parallel`, a collective or
// large work. Then it stays outside any kernel, for the dispatcher to run, and its body is
// dissolved in turn. So does a `parallel` that holds a collective, as loops.

#include <utility>

#include "components/graph_optimizer/grid_merging.hpp"
#include "components/graph_optimizer/pass_list.hpp"
#include "interfaces/graph/builder.hpp"
#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/layout.hpp"

namespace plait {
namespace {

using namespace ir;

class Spreading {
 public:
  explicit Spreading(Graph& graph)
      : graph_(graph),
        scopes_(graph),
        merger_(graph, scopes_),
        old_(std::exchange(graph.operations, {})) {}

  void run() {
    add_all(0, static_cast<int>(old_.size()));
    merger_.renumber();
  }

 private:
  [[nodiscard]] std::span<const Operation> all_of(int time) const {
    return std::span(old_).subspan(time, scopes_.end_of(time) + 1 - time);
  }
  [[nodiscard]] bool holds(int time, Kind kind) const {
    return std::ranges::count(all_of(time), kind, &Operation::kind) > 0;
  }
  [[nodiscard]] bool is_recorded(int time) const {
    return old_[time].sizes.empty() &&
           std::ranges::all_of(all_of(time), [&](const Operation& part) {
             return part.is_control() || (part.on_pieces && !is_tiled(graph_, part));
           });
  }

  /// Whether an operation in it is long enough to be worth all cores.
  [[nodiscard]] bool has_large_work(int time) const {
    constexpr std::int64_t least_elements = std::int64_t{1} << 18U;
    constexpr std::int64_t products_per_element = 32;
    return std::ranges::any_of(all_of(time), [&](const Operation& part) {
      if (part.kind != Kind::map && part.kind != Kind::matmul) return false;
      const Size elements = volume_of(graph_.tensors[part.output()].shape);
      if (part.kind == Kind::map) return at_least(elements, least_elements);
      const Sizes left = swapped_if(part.transposed[0], graph_.tensors[part.inputs[0]].shape);
      return at_least(elements * left.back(), least_elements * products_per_element);
    });
  }

  void copy(int time) { std::ranges::copy(all_of(time), std::back_inserter(graph_.operations)); }
  void add_end() { graph_.operations.push_back({.kind = Kind::end}); }
  void add_body(int scope) { add_all(scope + 1, scopes_.end_of(scope)); }

  void add_all(int first, int end) {
    for (int time = first; time < end; time = scopes_.end_of(time) + 1) {
      const Operation& operation = old_[time];
      if (operation.kind == Kind::kernel) {
        is_recorded(time) ? add_body(time) : copy(time);
      } else if (operation.opens()) {
        add_scope(time);
      } else if (operation.collective && operation.on_pieces) {
        add_collective(operation);
      } else {
        copy(time);
      }
    }
  }

  void add_scope(int time) {
    const Operation& scope = old_[time];
    if (scope.kind == Kind::parallel) {
      holds(time, Kind::collective) ? add_as_loops(time)
                                    : merger_.append_kernel(std::span(old_), time);
      return;
    }
    if (!scope.in_kernel || holds(time, Kind::collective) || holds(time, Kind::parallel) ||
        has_large_work(time)) {
      graph_.operations.push_back(scope);
      add_body(time);
    } else {
      graph_.operations.push_back({.kind = Kind::kernel, .label = scope.label, .line = scope.line});
      copy(time);
    }
    add_end();
  }

  void add_as_loops(int time) {
    const Operation& grid = old_[time];
    for (std::uint32_t variable = grid.variable; const Size& trips : grid.sizes) {
      graph_.operations.push_back({.kind = Kind::loop,
                                   .sizes = {trips},
                                   .variable = variable++,
                                   .label = grid.label,
                                   .line = grid.line});
    }
    add_body(time);
    for (std::size_t axis = 0; axis < grid.sizes.size(); ++axis) add_end();
  }

  /// A new tensor whose valid elements follow each other, however it is cut short.
  TensorId add_packed(const Form& form) {
    const TensorId room = graph_.add_tensor(form);
    return is_packed(graph_, room)
               ? room
               : add_alias(graph_, form, {graph_.root_of(room), 0, packed_strides(form), true});
  }

  void add_collective(Operation collective) {
    Builder build(graph_, {.on_pieces = true, .label = collective.label, .line = collective.line});
    const std::vector<TensorId> results = collective.outputs;
    for (TensorId& input : collective.inputs) {
      const auto is_apart = [&](TensorId result) {
        return graph_.root_of(input) != graph_.root_of(result);
      };
      if (is_packed(graph_, input) && std::ranges::all_of(results, is_apart)) continue;
      const TensorId packed = add_packed(build.form(input));
      build.append({.inputs = {std::exchange(input, packed)}, .outputs = {packed}});
    }
    for (TensorId& output : collective.outputs) {
      if (!is_packed(graph_, output)) output = add_packed(build.form(output));
    }
    build.append(collective);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (collective.outputs[i] != results[i])
        build.append({.inputs = {collective.outputs[i]}, .outputs = {results[i]}});
    }
  }

  Graph& graph_;
  Scopes scopes_;
  GridMerger merger_;
  std::vector<Operation> old_;
};

/// A piece belongs to one point, so what is used beyond one kernel must be in DDR.
void share_pieces(Graph& graph) {
  const Scopes scopes(graph);
  const std::vector<Usage> usage = usage_of(graph);
  for (StorageId id = 0; id < graph.storages.size(); ++id) {
    const Usage& use = usage[id];
    if (graph.storages[id].space != Space::piece || use.last_use < 0) continue;
    const int kernel = scopes.outermost(use.first_use());
    if (!scopes.contains(kernel, use.last_use)) graph.storages[id].space = Space::ddr;
  }
  for (Storage& storage : graph.storages) {
    if (storage.alias) storage.space = graph.storages[storage.alias->root].space;
  }
}

void spread_kernels(Graph& graph, const PassContext& /*context*/) {
  const auto is_users = [](const Operation& operation) {
    return operation.on_pieces || operation.kind == Kind::kernel;
  };
  if (std::ranges::none_of(graph.operations, is_users)) return;
  Spreading(graph).run();
  share_pieces(graph);
}

}  // namespace

const Pass passes::spreading{.name = "spreading", .run = spread_kernels};

}  // namespace plait
