// A bucket whose members cannot simply follow each other in memory becomes one node on a matrix.
// Each member has some columns of it. A *line* of the matrix has a row of each member, if all have
// the same rows; and otherwise each member's block for one rank.
//
// A member's operand lies in the matrix itself wherever strides can say so. Only the rest is
// copied: ports, what others use too, and blocks of several rows in one line.

#include "components/graph_optimizer/joined_bucket.hpp"

#include <set>
#include <utility>

#include "components/graph_optimizer/tiles.hpp"
#include "interfaces/collective/signature.hpp"
#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait {
namespace {

using namespace ir;

/// Kernels would be slow on narrower columns.
constexpr std::int64_t least_joined_row_bytes = 64;

Size row_volume(const Form& form) { return volume_of(std::span(form.shape).subspan(1)); }

/// Every rank must decide alike, so an uneven all-to-all goes by its counts, which all ranks have.
bool joins_by_rows(const Graph& graph, std::span<const Operation> members) {
  const CollectiveNode& first = *members[0].collective;
  if (needs_equal_rows(graph, members[0])) return true;
  return std::ranges::all_of(members, [&](const Operation& member) {
    if (first.kind == CollectiveNode::Kind::all_to_all_vc)
      return member.collective->send_rows == first.send_rows;
    const Form form = graph.form_of(member.inputs[0]);
    return !first.may_be_in_place() &&
           form.shape[0] == graph.tensors[members[0].inputs[0]].shape[0] &&
           at_least(row_volume(form) * static_cast<std::int64_t>(size_of(form.type)),
                    least_joined_row_bytes);
  });
}

class Joining {
 public:
  Joining(Graph& graph, int first_bucket, int end_bucket)
      : graph_(graph), first_bucket_(first_bucket), end_bucket_(end_bucket) {
    const std::vector<Usage> usage = usage_of(graph);
    std::set<StorageId> of_other_calls;
    for (const Operation& operation : graph.operations) {
      if (!operation.collective || is_member(operation)) continue;
      for (const auto* operands : {&operation.inputs, &operation.outputs}) {
        for (const TensorId tensor : *operands) of_other_calls.insert(graph.root_of(tensor));
      }
    }
    const auto note = [&](TensorId tensor) {
      if (is_value(graph, usage, tensor) && !of_other_calls.contains(graph.root_of(tensor)))
        movable_.insert(tensor);
    };
    for (const Operation& operation : graph.operations) {
      if (!is_member(operation)) continue;
      // Another reader of an input would have to wait for the writers of all members.
      if (usage[graph.root_of(operation.inputs[0])].reads == 1) note(operation.inputs[0]);
      note(operation.output());
    }
  }

  void run() {
    const std::vector<Operation> old = std::exchange(graph_.operations, {});
    for (std::size_t first = 0, end = 1; first < old.size(); first = end++) {
      while (end < old.size() && is_member(old[first]) && share_bucket(old[first], old[end])) ++end;
      if (end - first == 1) {
        graph_.operations.push_back(old[first]);
      } else {
        join(std::span(old).subspan(first, end - first));
      }
    }
  }

 private:
  enum class Side : std::uint8_t { input, output };

  [[nodiscard]] bool is_member(const Operation& operation) const {
    return operation.collective && operation.collective->bucket >= first_bucket_ &&
           operation.collective->bucket < end_bucket_;
  }

  static TensorId operand_of(const Operation& member, Side side) {
    return side == Side::input ? member.inputs[0] : member.output();
  }

  void join(std::span<const Operation> members) {
    Operation joined = members[0];
    CollectiveNode& node = edit_node(joined);
    const bool by_rows = joins_by_rows(graph_, members);
    const bool is_uneven = node.kind == CollectiveNode::Kind::all_to_all_vc;
    const int blocks = divides_rows(node) ? node.ranks : 1;
    const Form first = graph_.form_of(members[0].inputs[0]);
    Sizes widths;
    Size width;
    std::vector<std::size_t> layout{by_rows ? 1U : 0U,
                                    static_cast<std::size_t>(is_uneven ? 0 : node.rank)};
    for (const Operation& member : members) {
      const Form form = graph_.form_of(member.inputs[0]);
      widths.push_back(row_volume(form) * (by_rows || is_uneven ? 1 : form.shape[0] / blocks));
      width = width + widths.back();
      layout.push_back(typical(Sizes(1, widths.back()))[0]);
      for (const std::int64_t rows : member.collective->send_rows) layout.push_back(rows);
      node.members.push_back(node_name(member));
    }
    node.digest = digest_of_counts(layout);
    if (is_uneven && !by_rows) return join_by_counts(members, widths, std::move(joined));

    Form matrix{first.type, {by_rows ? first.shape[0] : blocks, width}};
    if (!first.valid.empty()) matrix.valid = {first.valid[0], width};
    joined.inputs = {graph_.add_tensor(matrix)};
    connect_columns(members, widths, joined.inputs[0], Side::input);
    connect_columns(members, widths, emit(graph_, std::move(joined)), Side::output);
  }

  void connect_columns(std::span<const Operation> members, const Sizes& widths, TensorId matrix,
                       Side side) {
    const Form whole = graph_.form_of(matrix);
    Size column;
    for (std::size_t i = 0; i < members.size(); column = column + widths[i++]) {
      const TensorId own = operand_of(members[i], side);
      const Form form = graph_.form_of(own);
      Alias place{graph_.root_of(matrix), column, row_major_strides(form.shape)};
      if (form.shape[0] == whole.shape[0]) {
        place.strides[0] = whole.shape[1];
      } else if (whole.shape[0] != 1) {
        place.strides = {whole.shape[1], 1};
        const TensorId part = add_alias(graph_, {form.type, {whole.shape[0], widths[i]}}, place);
        copy({.kind = Kind::reshape}, own, part, side);
        continue;
      }
      if (movable_.erase(own) != 0) {
        graph_.storage_of(own).alias = place;
      } else {
        copy({}, own, add_alias(graph_, form, place), side);
      }
    }
  }

  /// Blocks that differ in length make no matrix. They follow each other, rank by rank.
  void join_by_counts(std::span<const Operation> members, const Sizes& widths, Operation joined) {
    CollectiveNode& node = edit_node(joined);
    std::ranges::fill(node.send_rows, 0);
    Size elements;
    for (std::size_t i = 0; i < members.size(); ++i) {
      elements = elements + count_of(graph_.form_of(members[i].inputs[0]));
      for (std::size_t pair = 0; pair < node.send_rows.size(); ++pair)
        node.send_rows[pair] += members[i].collective->send_rows[pair] * widths[i].value();
    }
    joined.inputs = {graph_.add_tensor({graph_.type_of(joined.output()), {elements}})};
    connect_blocks(members, joined.inputs[0], Side::input);
    connect_blocks(members, emit(graph_, std::move(joined)), Side::output);
  }

  void connect_blocks(std::span<const Operation> members, TensorId all, Side side) {
    std::vector<std::vector<std::int64_t>> rows;
    rows.reserve(members.size());
    for (const Operation& member : members)
      rows.push_back((side == Side::input ? rows_sent : rows_received)(*member.collective));
    Sizes first_rows(members.size());
    Size start;
    for (std::size_t rank = 0; rank < rows[0].size(); ++rank) {
      for (std::size_t i = 0; i < members.size(); ++i) {
        // Even an empty result gets a writer.
        if (rows[i][rank] == 0 && rank != 0) continue;
        const TensorId own = operand_of(members[i], side);
        Form block = graph_.form_of(own);
        block.shape[0] = rows[i][rank];
        Sizes offset(block.shape.size());
        offset[0] = std::exchange(first_rows[i], first_rows[i] + block.shape[0]);
        const Alias place{graph_.root_of(all), start, row_major_strides(block.shape)};
        copy({.kind = side == Side::input ? Kind::view : Kind::assemble, .offset = offset}, own,
             add_alias(graph_, block, place), side);
        start = start + count_of(block);
      }
    }
  }

  void copy(Operation operation, TensorId own, TensorId in_bucket, Side side) {
    operation.inputs = {side == Side::input ? own : in_bucket};
    operation.outputs = {side == Side::input ? in_bucket : own};
    graph_.operations.push_back(std::move(operation));
  }

  Graph& graph_;
  int first_bucket_;
  int end_bucket_;
  std::set<TensorId> movable_;
};

}  // namespace

bool divides_rows(const ir::CollectiveNode& node) {
  return node.kind == ir::CollectiveNode::Kind::reduce_scatter ||
         node.kind == ir::CollectiveNode::Kind::all_to_all;
}

bool needs_equal_rows(const ir::Graph& graph, const ir::Operation& collective) {
  const ir::Form form = graph.form_of(collective.inputs[0]);
  return !form.valid.empty() ||
         (divides_rows(*collective.collective) && !form.shape[0].is_constant());
}

void join_buckets(ir::Graph& graph, int first, int end) { Joining(graph, first, end).run(); }

}  // namespace plait
