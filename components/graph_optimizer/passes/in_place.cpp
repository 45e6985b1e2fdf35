// Removes the copies that need not happen. What is assembled is *laid inside* its destination, so
// that its producer writes there; what is viewed, reshaped or transposed is *read where it is*.
// That holds within one memory space, and for an expand too.

#include <utility>

#include "components/graph_optimizer/contiguity.hpp"
#include "components/graph_optimizer/pass_list.hpp"
#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/conditions.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/scopes.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait {
namespace {

using namespace ir;

class InPlace {
 public:
  explicit InPlace(Graph& graph)
      : graph_(graph),
        scopes_(graph),
        usage_(usage_of(graph)),
        tensors_(graph.storages.size()),
        assembles_(graph.storages.size()),
        stays_(graph.storages.size()),
        needs_dense_(graph.storages.size()),
        removed_(graph.operations.size()) {
    for (TensorId tensor = 0; tensor < graph.tensors.size(); ++tensor) {
      roots_.push_back(graph.root_of(tensor));
      tensors_[graph.tensors[tensor].storage].push_back(tensor);
    }
    for (const Operation& operation : graph.operations) {
      if (operation.assembles() && !operation.atomic)
        assembles_[roots_[operation.inputs[0]]].push_back(&operation);
      if (operation.kind == Kind::atomic_rmw) stays_[roots_[operation.inputs[0]]] = true;
    }
    // A collective's operands have no gaps, and a bucket is made of its members' own storages.
    for (const auto task : tasks_of(graph)) {
      for (const Operation& member : task) {
        for (const TensorId input : member.inputs) stays_[roots_[input]] = true;
        for (const TensorId output : member.outputs)
          (task.size() > 1 ? stays_ : needs_dense_)[roots_[output]] = true;
      }
    }
  }

  void run() {
    // Backwards, so that a destination has found its place before its parts look for it.
    for (int time = static_cast<int>(graph_.operations.size()); time-- > 0;) {
      const Operation& operation = graph_.operations[time];
      if (operation.assembles() && !operation.atomic) lay_inside(operation);
      if (operation.kind == Kind::reshape) lay_reshaped(operation);
    }
    for (const Operation& operation : graph_.operations) {
      if (operation.views() || operation.rearranges()) read_in_place(operation);
    }
    std::erase_if(graph_.operations, [&](const Operation& operation) -> bool {
      return removed_[time_of(&operation)];
    });
  }

 private:
  [[nodiscard]] int time_of(const Operation* operation) const {
    return static_cast<int>(operation - graph_.operations.data());
  }
  /// As it was before anything moved.
  [[nodiscard]] const Usage& usage(TensorId tensor) const { return usage_[roots_[tensor]]; }

  [[nodiscard]] bool is_plain(const Operation& copy) const {
    return graph_.type_of(copy.inputs[0]) == graph_.type_of(copy.output()) &&
           !graph_.storage_of(copy.inputs[0]).nz && !graph_.storage_of(copy.output()).nz &&
           roots_[copy.inputs[0]] != roots_[copy.output()];
  }

  /// Whether `moved` may lie where the copy's other side does. In a loop, that place may be another
  /// in each trip.
  [[nodiscard]] bool may_share(const Operation& copy, TensorId moved) const {
    const int scope = scopes_.around(time_of(&copy));
    return graph_.space_of(copy.inputs[0]) == graph_.space_of(copy.output()) &&
           scopes_.contains(scope, usage(moved).first_use()) &&
           scopes_.contains(scope, usage(moved).last_use);
  }

  /// Whether the copy's source can be written at its destination from the start, with nobody the
  /// wiser.
  [[nodiscard]] bool may_move(const Operation& copy, int first, int last) const {
    const Usage& source = usage(copy.inputs[0]);
    const Usage& destination = usage(copy.output());
    const StorageId root = roots_[copy.inputs[0]];
    return !stays_[root] && graph_.storages[root].role == Role::internal && is_plain(copy) &&
           !source.has_alias && source.is_written_once && source.last_write < first &&
           destination.is_written_once && destination.first_read > last;
  }

  void lay_inside(const Operation& last) {
    const StorageId source = roots_[last.inputs[0]];
    std::vector<const Operation*> assembles = std::exchange(assembles_[source], {});
    std::erase_if(assembles,
                  [&](const Operation* other) { return other->output() != last.output(); });
    if (assembles.empty() || !may_move(last, time_of(assembles[0]), time_of(&last)) ||
        !may_share(last, last.inputs[0]))
      return;
    const std::optional<Sizes> shift = common_shift(graph_, assembles);
    const auto moves_all = [&](const Operation* assemble) {
      return copied_form(graph_, *assemble) == graph_.form_of(assemble->inputs[0]).simplify() &&
             scopes_.around(time_of(assemble)) == scopes_.around(time_of(&last));
    };
    if (!shift || !std::ranges::all_of(assembles, moves_all)) return;
    if (needs_dense_[source] &&
        !is_dense(layout_of(graph_, last.output()), graph_.storages[source].shape))
      return;
    const Tensor destination = graph_.tensors[last.output()];
    for (const TensorId id : tensors_[source]) {
      Tensor& tensor = graph_.tensors[id];
      tensor.storage = destination.storage;
      tensor.offset = plus(plus(tensor.offset, *shift), destination.offset);
    }
    stays_[source] = true;
    for (const Operation* assemble : assembles) removed_[time_of(assemble)] = true;
  }

  /// For a reshape whose result has a place already, such as an output.
  void lay_reshaped(const Operation& reshape) {
    const TensorId input = reshape.inputs[0];
    const int time = time_of(&reshape);
    if (has_free_result(reshape) || !may_move(reshape, time, time) || !graph_.is_whole(input) ||
        !graph_.is_whole(reshape.output()) || usage(reshape.output()).writes != 1 ||
        !may_share(reshape, input) || has_moving_offset(reshape.output()) ||
        (needs_dense_[roots_[input]] && graph_.storage_of(reshape.output()).alias))
      return;
    graph_.storage_of(input).alias =
        reshaped_layout(graph_, reshape.output(), graph_.tensors[input].shape);
    stays_[roots_[input]] = removed_[time] = graph_.storage_of(input).alias.has_value();
  }

  [[nodiscard]] bool has_moving_offset(TensorId tensor) const {
    return std::ranges::any_of(graph_.tensors[tensor].offset, has_variable);
  }

  /// Whether it can move. An operator's kernel may read it through windows.
  [[nodiscard]] bool has_free_result(const Operation& copy) const {
    const TensorId tensor = copy.output();
    const Usage& use = usage(tensor);
    const Storage& storage = graph_.storages[roots_[tensor]];
    return !stays_[roots_[tensor]] && storage.role == Role::internal && use.writes == 1 &&
           (use.has_one_tensor || !is_tiled(graph_, copy)) && !use.has_alias &&
           graph_.is_whole(tensor) && use.first_read > use.first_write;
  }

  void read_in_place(const Operation& copy) {
    const TensorId source = copy.inputs[0];
    const TensorId result = copy.output();
    const int time = time_of(&copy);
    if (!has_free_result(copy) || !is_plain(copy) || usage(source).last_write > time ||
        !may_share(copy, result))
      return;
    if (copy.views() && usage(result).has_one_tensor) {
      graph_.tensors[result].offset = box_read(graph_, copy, 0).offset;
      graph_.tensors[result].storage = graph_.tensors[source].storage;
    } else if (copy.views()) {
      const Alias place =
          layout_of(graph_, graph_.tensors[source].storage, box_read(graph_, copy, 0).offset);
      if (copy.is_ragged() && !place.is_window) return;
      graph_.storage_of(result).alias = place;
    } else {
      if (has_moving_offset(source)) return;
      graph_.storage_of(result).alias = layout_in_input(graph_, copy);
      if (!graph_.storage_of(result).alias) return;
    }
    removed_[time] = true;
  }

  Graph& graph_;
  Scopes scopes_;
  std::vector<Usage> usage_;
  std::vector<StorageId> roots_;  // By tensor, as they were.
  // These are by storage.
  std::vector<std::vector<TensorId>> tensors_;
  std::vector<std::vector<const Operation*>> assembles_;
  std::vector<bool> stays_;
  std::vector<bool> needs_dense_;
  std::vector<bool> removed_;
};

/// An alias that nothing uses may lie in a storage that has just become one itself.
void forget_idle_aliases(Graph& graph) {
  std::vector<bool> used(graph.storages.size());
  for (const Operation& operation : graph.operations) {
    for (const TensorId input : operation.inputs) used[graph.tensors[input].storage] = true;
    for (const TensorId output : operation.outputs) used[graph.tensors[output].storage] = true;
  }
  for (StorageId id = 0; id < graph.storages.size(); ++id) {
    if (!used[id]) graph.storages[id].alias.reset();
  }
}

void work_in_place(Graph& graph, const PassContext& /*context*/) {
  keep_conditions(graph);
  InPlace(graph).run();
  forget_idle_aliases(graph);
}

}  // namespace

const Pass passes::in_place{.name = "in_place", .run = work_in_place};

}  // namespace plait
