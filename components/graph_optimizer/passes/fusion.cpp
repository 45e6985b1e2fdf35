// Puts operations into groups, which the expansion tiles together: elementwise operations of one
// shape, reductions of its rows with what follows from them, any other reduction with what leads
// to it, and a matmul with its epilogue.
//
// A group runs where its last member stood. So it is *closed* to new members as soon as anything
// outside it reads one of its values or writes what it reads, and where a scope begins or ends.

#include <utility>

#include "components/graph_optimizer/pass_list.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/panels.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait {
namespace {

using namespace ir;

constexpr std::size_t most_members = 32;
/// Of the tiles of one row. Longer rows are better cut up for several cores.
constexpr std::int64_t most_row_bytes = std::int64_t{4} << 20U;

struct FusedGroup {
  std::vector<int> members;
  Sizes shape;
  Shape vector_tile;
  /// A bound on its tiles' bytes, for each element of one.
  std::int64_t bytes = 0;
  bool has_matmul = false;
  bool reduces = false;
  /// It ends with a reduction whose tiles lack some of the folded axis, so nothing can follow.
  bool folds_in_parts = false;
  bool is_open = true;
};

Sizes one_for_each_row(Sizes shape) {
  if (!shape.empty()) shape.back() = 1;
  return shape;
}

class Fusion {
 public:
  Fusion(Graph& graph, const ChipProfile& profile)
      : graph_(graph),
        usage_(usage_of(graph)),
        row_bytes_(std::min(profile.bytes_in(Space::ub), most_row_bytes)),
        is_host_(profile.is_host()),
        producer_(graph.tensors.size(), -1),
        group_of_(graph.operations.size()),
        readers_(graph.storages.size()) {}

  void run() {
    for (int time = 0; time < std::ssize(graph_.operations); ++time) place(time);
    std::erase_if(groups_, [](const FusedGroup& group) { return group.members.empty(); });
    std::vector<Operation> before = std::exchange(graph_.operations, {});
    for (std::int32_t number = 0; FusedGroup & group : groups_) {
      std::ranges::sort(group.members);
      if (group.members.size() > 1 &&
          forward_store(before[group.members.end()[-2]], before[group.members.back()]))
        group.members.pop_back();
      for (const int member : group.members) {
        if (!is_tiled(graph_, before[member]) && !before[member].is_control())
          before[member].group = number;
        graph_.operations.push_back(std::move(before[member]));
      }
      ++number;
    }
  }

 private:
  /// Each operation starts a group, which swallows those that feed it. So groups are in the order
  /// of their last members.
  void place(int time) {
    if (replaces_state(graph_.operations[time], time)) {
      graph_.operations[time].kind = Kind::map;
      graph_.operations[time].offset.reset();
    }
    const Operation& operation = graph_.operations[time];
    FusedGroup group = alone(operation, time);
    const bool may_fuse = group.is_open && !group.has_matmul;
    if (operation.opens() || operation.kind == Kind::end) first_open_ = std::ssize(groups_);
    for (const TensorId input : operation.inputs) {
      readers_[graph_.root_of(input)].push_back(time);
      if (producer_[input] < first_open_) continue;
      FusedGroup& feeder = groups_[producer_[input]];
      if (may_fuse && feeder.is_open && !is_overwritten(feeder, operation.output()))
        swallow(group, feeder);
      feeder.is_open = false;
    }
    const bool writes_port = group.is_open && is_plain_port(operation.output());
    group.is_open = group.is_open && !group.folds_in_parts &&
                    (writes_port || is_value(graph_, usage_, operation.output()));
    for (const int member : group.members) {
      group_of_[member] = groups_.size();
      for (const TensorId output : graph_.operations[member].outputs)
        producer_[output] = static_cast<int>(groups_.size());
    }
    groups_.push_back(std::move(group));
    for (const TensorId output : operation.outputs) {
      for (const int reader : std::exchange(readers_[graph_.root_of(output)], {})) {
        if (!writes_port || group_of_[reader] != group_of_[time])
          groups_[group_of_[reader]].is_open = false;
      }
    }
  }

  /// An output or a state that is written once, and always taken whole. A CPU works on it where it
  /// lies, as it does on a value.
  [[nodiscard]] bool is_plain_port(TensorId tensor) const {
    const Storage& storage = graph_.storage_of(tensor);
    const Usage& use = usage_[graph_.root_of(tensor)];
    return is_host_ && storage.role == Role::output && !storage.nz && !storage.rows &&
           use.writes == 1 && use.is_written_once && use.has_one_tensor && !use.has_alias &&
           graph_.is_whole(tensor) && !graph_.operations[use.first_write].is_ragged();
  }

  /// New contents cannot be laid inside a state that was read before. As an elementwise copy, their
  /// write joins the group that makes them.
  [[nodiscard]] bool replaces_state(const Operation& write, int time) const {
    return write.kind == Kind::assemble && write.function == Elementwise::cast &&
           !is_tiled(graph_, write) && is_plain_port(write.output()) &&
           usage_[graph_.root_of(write.output())].first_read < time &&
           graph_.form_of(write.inputs[0]) == graph_.form_of(write.output()) &&
           box_written(graph_, write).offset == graph_.tensors[write.output()].offset;
  }

  /// Whether one tile's write of this could reach what another tile of the group has yet to read.
  [[nodiscard]] bool is_overwritten(const FusedGroup& group, TensorId written) const {
    return std::ranges::any_of(group.members, [&](int member) {
      const Operation& reader = graph_.operations[member];
      return std::ranges::any_of(reader.inputs, [&](TensorId input) {
        return graph_.root_of(input) == graph_.root_of(written) &&
               (is_product(reader) || !is_same_place(graph_, input, written));
      });
    });
  }

  /// Has the maker of a value write it where a kernel's store would only copy it to.
  bool forward_store(Operation& maker, const Operation& store) const {
    if (!store.on_pieces || store.kind != Kind::map || store.function != Elementwise::cast ||
        maker.kind == Kind::reduce || maker.outputs != store.inputs ||
        usage_[graph_.root_of(maker.output())].reads != 1 ||
        graph_.type_of(maker.output()) != graph_.type_of(store.output()))
      return false;
    maker.outputs = store.outputs;
    maker.line = store.line;
    return true;
  }

  [[nodiscard]] FusedGroup alone(const Operation& operation, int time) const {
    if (operation.outputs.empty())
      return {.members = {time}, .shape = {}, .vector_tile = {}, .is_open = false};
    FusedGroup group{.members = {time},
                     .shape = graph_.tensors[operation.output()].shape,
                     .vector_tile = operation.wishes.vector,
                     .has_matmul = is_product(operation),
                     .reduces = operation.kind == Kind::reduce};
    const auto count = [&](TensorId tensor) {
      group.bytes += std::max<std::int64_t>(4, size_of(graph_.type_of(tensor)));
    };
    std::ranges::for_each(operation.inputs, count);
    count(operation.output());
    const auto is_final = [&](TensorId input) {
      return operation.on_pieces || usage_[graph_.root_of(input)].last_write < time ||
             is_plain_port(input);
    };
    group.is_open = !is_tiled(graph_, operation) &&
                    std::ranges::all_of(operation.inputs, is_final) &&
                    (operation.kind == Kind::map || group.has_matmul || group.reduces);
    if (group.reduces) {
      group.shape = graph_.tensors[operation.inputs[0]].shape;
      group.is_open = group.is_open && operation.keep_axes && operation.axes.size() == 1;
      group.folds_in_parts = operation.axes != Shape{std::ssize(group.shape) - 1};
    }
    return group;
  }

  /// A CPU makes room for a row with a name in each run. That does not pay for a single row.
  [[nodiscard]] bool fits_whole_rows(const FusedGroup& group, std::int64_t more_bytes) const {
    const Size& row = group.shape.back();
    if (!row.is_constant())
      return is_host_ && group.vector_tile.empty() && volume_of(group.shape) != row;
    return row != 0 && row.value() * (group.bytes + more_bytes) <= row_bytes_ &&
           (group.vector_tile.empty() || group.vector_tile.back() >= row.value());
  }

  void swallow(FusedGroup& group, FusedGroup& feeder) const {
    // An operation on one value for each row can follow the reduction that made it.
    const bool follows_rows = feeder.reduces && group.members.size() == 1 && !group.reduces &&
                              group.shape == one_for_each_row(feeder.shape);
    const bool reduces = group.reduces || feeder.reduces;
    const bool has_matmul = group.has_matmul || feeder.has_matmul;
    if ((group.shape != feeder.shape && !follows_rows) ||
        group.members.size() + feeder.members.size() > most_members ||
        (group.has_matmul && feeder.has_matmul) || group.vector_tile != feeder.vector_tile ||
        (has_matmul && (reduces || !group.vector_tile.empty())))
      return;
    if (reduces && (group.folds_in_parts || !fits_whole_rows(feeder, group.bytes))) {
      if (!group.reduces || feeder.reduces || group.members.size() > 1) return;
      group.folds_in_parts = true;
    }
    group.shape = feeder.shape;
    group.bytes += feeder.bytes;
    group.reduces = reduces;
    group.has_matmul = has_matmul;
    group.members.insert(group.members.end(), feeder.members.begin(), feeder.members.end());
    feeder.members.clear();
  }

  Graph& graph_;
  std::vector<Usage> usage_;
  std::int64_t row_bytes_;
  bool is_host_;
  std::vector<int> producer_;              // Each tensor's group.
  std::vector<std::size_t> group_of_;      // By operation.
  std::vector<std::vector<int>> readers_;  // By storage, since its last write.
  std::vector<FusedGroup> groups_;
  std::ptrdiff_t first_open_ = 0;
};

void fuse_operations(Graph& graph, const PassContext& context) {
  Fusion(graph, context.profile).run();
}

}  // namespace

const Pass passes::fusion{.name = "fusion", .run = fuse_operations};

}  // namespace plait
