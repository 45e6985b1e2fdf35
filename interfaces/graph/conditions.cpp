#include "interfaces/graph/conditions.hpp"

#include <set>

#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/require.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait::ir {
namespace {

/// Collects those that may fail, each once.
class ConditionList {
 public:
  explicit ConditionList(const Graph& graph) : graph_(graph) {
    for (const Condition& kept : graph.conditions)
      add(kept.at_least_zero, [&] { return kept.text; });
    for (const Operation& operation : graph.operations) {
      if (operation.views() || operation.assembles() || operation.kind == Kind::atomic_rmw)
        add_window(operation);
      if (operation.kind == Kind::reshape) add_reshape(operation);
    }
  }

  void add_storages() {
    const std::vector<Usage> usage = usage_of(graph_);
    for (StorageId id = 0; id < graph_.storages.size(); ++id) {
      const Storage& storage = graph_.storages[id];
      const StorageId root = storage.alias ? storage.alias->root : id;
      if (usage[root].last_use < 0 && graph_.storages[root].role == Role::internal) continue;
      const auto shape = [&] { return describe(storage.shape); };
      for (const Size& extent : storage.shape)
        add(extent,
            [&] { return fmt::format("the shape {} must have no negative extent", shape()); });
      add(most_elements - volume_of(storage.shape), [&] {
        return fmt::format("the shape {} must have at most {} elements", shape(), most_elements);
      });
      if (!storage.alias) continue;
      const auto text = [&] {
        return fmt::format("a view of {} must lie within its storage", shape());
      };
      for (const Size& stride : storage.alias->strides) add(stride, text);
      if (storage.alias->is_window) continue;
      add(storage.alias->offset, text);
      add(room_after(graph_, storage), text);
    }
  }

  /// No kernel checks where their operands lie. For those on pieces, the dispatcher does.
  void add_collectives() {
    for (const Operation& operation : graph_.operations) {
      if (!operation.collective || operation.is_ragged()) continue;
      for (const TensorId input : operation.inputs) add_operand(input);
      for (const TensorId output : operation.outputs) add_operand(output);
      const CollectiveNode& node = *operation.collective;
      if (node.kind != CollectiveNode::Kind::reduce_scatter) continue;
      const Size& rows = graph_.tensors[operation.inputs[0]].shape[0];
      add(-(rows % node.ranks), [&] {
        return fmt::format("the node \"{}\" must have {} rows divide among {} ranks",
                           node_name(operation), rows, node.ranks);
      });
    }
  }

  std::vector<Condition> all;

 private:
  template <class Text>
  void add(const Size& at_least_zero, Text text) {
    if (!at_least(at_least_zero, 0) && !has_variable(at_least_zero) &&
        seen_.insert(at_least_zero.text()).second)
      all.push_back({at_least_zero, text()});
  }

  void add_window(const Operation& copy) {
    if (copy.is_ragged()) return;
    const Sizes& part = graph_.tensors[copy.views() ? copy.output() : copy.inputs[0]].shape;
    const Sizes& whole = graph_.tensors[copy.views() ? copy.inputs[0] : copy.output()].shape;
    const Sizes offset = copy.offset.value_or(Sizes(part.size()));
    const auto text = [&] {
      return fmt::format("a window of {} at offset ({}) must lie within {}", describe(part),
                         fmt::join(offset, ", "), describe(whole));
    };
    for (std::size_t axis = 0; axis < part.size(); ++axis) {
      for (const Size& size : {part[axis], offset[axis], whole[axis] - offset[axis] - part[axis]})
        add(size, text);
    }
  }

  void add_reshape(const Operation& reshape) {
    const Sizes& from = graph_.tensors[reshape.inputs[0]].shape;
    const Sizes& to = graph_.tensors[reshape.output()].shape;
    const Size surplus = volume_of(to) - volume_of(from);
    add(Size::min(surplus, -surplus), [&] {
      return fmt::format("{} must have the elements of {}", describe(to), describe(from));
    });
  }

  void add_operand(TensorId tensor) {
    const Form form = graph_.form_of(tensor);
    const Alias layout = layout_of(graph_, tensor);
    const Size count = count_of(form);
    const Size room = volume_of(buffer_shape(graph_.storages[layout.root])) - layout.offset - count;
    const auto text = [] { return "a collective must not reach beyond a batched buffer"; };
    for (const Size& size : {count, layout.offset, room * Size::min(count, 1)}) add(size, text);
  }

  const Graph& graph_;
  std::set<std::string> seen_;
};

}  // namespace

void keep_conditions(Graph& graph) { graph.conditions = ConditionList(graph).all; }

Conditions::Conditions(const Graph& graph, Formulas& formulas) {
  ConditionList list(graph);
  list.add_storages();
  list.add_collectives();
  for (Condition& condition : list.all)
    texts_.emplace(formulas.add(condition.at_least_zero), std::move(condition.text));
}

const std::string* Conditions::unmet(std::span<const std::int64_t> registers) const {
  for (const auto& [place, text] : texts_) {
    if (registers[place] < 0) return &text;
  }
  return nullptr;
}

}  // namespace plait::ir
