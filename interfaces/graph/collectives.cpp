#include "interfaces/graph/collectives.hpp"

#include <fmt/format.h>

#include <numeric>
#include <set>

#include "interfaces/collective/limits.hpp"
#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/require.hpp"
#include "interfaces/host/text.hpp"

namespace plait::ir {
namespace {

using Node = CollectiveNode;
using plait::name_of;

void check_attributes(const Node& node, DataType type) {
  require(static_cast<std::size_t>(type) < type_names.size(), "there is no such type");
  require(!node.group.empty(), "its group has no name");
  require(node.reduction <= Op::bit_xor, "there is no such reduction");
  require(!is_bitwise(node.reduction) || !is_float(type), "\"{}\" takes integers, not {}",
          name_of(node.reduction), name_of(type));
  require(node.rank >= 0 && node.rank < most_ranks, "there is no rank {}", node.rank);
  require(node.tag >= 0, "the tag is {}, but must not be negative", node.tag);
  require(node.fusion != Node::Fusion::by_id || node.fusion_id >= 0,
          "fusion 2 needs a fusion_id, from 0 up");
}

void check_ranks(std::int64_t ranks) {
  require(ranks != 0, "it needs \"ranks\", the size of its group");
  require(ranks >= 1 && ranks <= most_ranks, "it is for {} ranks, but a group has 1 to {}", ranks,
          most_ranks);
}

std::int64_t total(const std::vector<std::int64_t>& rows) {
  for (const std::int64_t some : rows)
    require(some >= 0 && some <= most_elements, "a block cannot have {} rows", some);
  return std::reduce(rows.begin(), rows.end());
}

std::int64_t rows_after_uneven_exchange(const Node& node, const Size& rows) {
  check_ranks(node.ranks);
  const std::int64_t ranks = node.ranks;
  if (node.kind == Node::Kind::all_to_all_vc) {
    require(std::ssize(node.send_rows) == ranks * ranks, "its {} counts are no square matrix",
            node.send_rows.size());
    require(node.rank < ranks, "its counts are for {} ranks, so there is no rank {}", ranks,
            node.rank);
  } else {
    require(std::ssize(node.send_rows) == ranks && std::ssize(node.receive_rows) == ranks,
            "it sends to {} ranks and receives from {}, but is for {}", node.send_rows.size(),
            node.receive_rows.size(), ranks);
  }
  require(total(rows_sent(node)) == rows, "it sends {} rows, but its input has {}",
          total(rows_sent(node)), rows);
  return total(rows_received(node));
}

bool has_full_rows(const Form& form) {
  for (std::size_t axis = 1; axis < form.valid.size(); ++axis) {
    if (!form.is_full(axis)) return false;
  }
  return true;
}

Form with_blocks(const Node& node, Form form) {
  require(!form.shape.empty(), "a scalar has no rows to make blocks of; reshape it");
  Size& rows = form.shape[0];
  if (node.kind == Node::Kind::all_gather) {
    check_ranks(node.ranks);
    require(form.valid.empty() || detail::SizeParts::constant_of(form.valid[0]) == 0,
            "only a whole batch can be gathered, not a view of one");
    rows = rows * node.ranks;
    if (!form.valid.empty()) form.valid[0] = form.valid[0] * node.ranks;
    return form;
  }
  require(form.valid.empty(), "its input is batched, so the blocks would differ from run to run");
  if (node.kind == Node::Kind::reduce_scatter) {
    check_ranks(node.ranks);
    require(!at_least(rows % node.ranks, 1), "{} rows do not divide among {} ranks", rows,
            node.ranks);
    rows = rows / node.ranks;
  } else if (node.kind != Node::Kind::all_to_all) {
    require(is_constant(form.shape), "its counts are numbers, so its input can have no named size");
    rows = rows_after_uneven_exchange(node, rows);
  }
  return form;
}

/// A piece's blocks are made of its valid rows. The run refuses those that do not fit.
Form piece_with_blocks(const Node& node, const Form& operand) {
  Form form = with_blocks(node, {operand.type, operand.shape});
  if (node.kind == Node::Kind::all_to_all_v || node.kind == Node::Kind::all_to_all_vc) {
    require(has_full_rows(operand),
            "its counts are of whole rows, but those of its input may be cut short; pad them");
    return form;
  }
  if (operand.valid.empty()) return form;
  form.valid = operand.valid;
  if (node.kind == Node::Kind::all_gather) form.valid[0] = operand.count(0) * node.ranks;
  if (node.kind == Node::Kind::reduce_scatter) form.valid[0] = operand.count(0) / node.ranks;
  return form;
}

Shape rows_of_blocks(const Graph& graph, const Operation& collective, TensorId tensor,
                     Shape uneven) {
  const Form form = graph.form_of(tensor);
  const int ranks = collective.collective->ranks;
  if (collective.on_pieces || graph.storage_of(tensor).alias || !graph.is_whole(tensor) ||
      !form.valid.empty() || form.shape.size() < 2 || !is_constant(form.shape) || ranks <= 0)
    return {};
  if (collective.collective->kind > Node::Kind::all_to_all) return uneven;
  return form.shape[0] % ranks == 0 ? Shape(ranks, form.shape[0].value() / ranks) : Shape();
}

bool is_all_to_all(const Node& node) {
  return node.kind >= Node::Kind::all_to_all && node.kind <= Node::Kind::all_to_all_vc;
}

/// `laid_out` has the storages that other buckets have taken.
void check_bucket(const Graph& graph, std::span<const Operation> bucket,
                  std::set<StorageId>& laid_out) {
  const Node& first = *bucket[0].collective;
  for (const Operation& member : bucket) {
    const Node& node = *member.collective;
    require(node.may_be_in_place() && node.kind == first.kind && node.group == first.group &&
                node.rank == first.rank && node.reduction == first.reduction &&
                graph.type_of(member.output()) == graph.type_of(bucket[0].output()),
            "a bucket holds all-reduces, reduces or broadcasts, of one group, type, reduction and "
            "root");
    require(!member.on_pieces, "the collectives of a kernel cannot share a bucket");
    for (const TensorId tensor : {member.inputs[0], member.output()}) {
      const Storage& storage = graph.storage_of(tensor);
      require(storage.role == Role::internal && !storage.alias && graph.is_whole(tensor) &&
                  graph.tensors[tensor].valid.empty() && is_constant(storage.shape) &&
                  laid_out.insert(graph.root_of(tensor)).second,
              "each operand of a bucket is all of an internal storage of its own, of a fixed size");
    }
  }
}

}  // namespace

std::string canonical_group(std::string name) {
  return is_word(name, "world") || is_word(name, "hccl_world_group") ? "world" : std::move(name);
}

Node::Fusion fusion_numbered(int number) {
  require(number >= 0 && number <= 2,
          "fusion is {}; choose from 0 (never), 1 (by the split) and 2 (by fusion_id)", number);
  return static_cast<Node::Fusion>(number);
}

std::string node_name(const Operation& collective) {
  const Node& node = *collective.collective;
  return node.name.empty() ? fmt::format("{}_{}", node.kind_name(), collective.output())
                           : node.name;
}

std::string describe_node(const Operation& collective) {
  return fmt::format("the node \"{}\"{}", node_name(collective),
                     collective.line.empty() ? "" : fmt::format(" ({})", collective.line));
}

CollectiveNode& edit_node(Operation& collective) {
  const auto own = std::make_shared<Node>(*collective.collective);
  collective.collective = own;
  return *own;
}

Form infer_collective(const Operation& collective, const Form& operand) {
  const Node& node = *collective.collective;
  check_attributes(node, operand.type);
  for (std::size_t axis = 1; axis < operand.valid.size() && !collective.on_pieces; ++axis) {
    require(operand.is_full(axis), "its operand is batched on axis {}, but only the first may be",
            axis);
  }
  if (node.kind == Node::Kind::send || node.kind == Node::Kind::trace) return {operand.type, {0}};
  if (node.kind == Node::Kind::receive || node.may_be_in_place()) return operand;
  return collective.on_pieces ? piece_with_blocks(node, operand) : with_blocks(node, operand);
}

Sizes packed_strides(const Form& form) {
  Sizes counts;
  for (std::size_t axis = 0; axis < form.shape.size(); ++axis) counts.push_back(form.count(axis));
  return row_major_strides(counts);
}

bool is_packed(const Graph& graph, TensorId tensor) {
  const Form form = graph.form_of(tensor);
  const Alias layout = layout_of(graph, tensor);
  return has_full_rows(form) ? is_dense(layout, form.shape)
                             : layout.strides == packed_strides(form);
}

std::vector<std::int64_t> rows_sent(const Node& node) {
  if (node.kind != Node::Kind::all_to_all_vc) return node.send_rows;
  const auto own = node.send_rows.begin() + (std::ptrdiff_t{node.rank} * node.ranks);
  return {own, own + node.ranks};
}

std::vector<std::int64_t> rows_received(const Node& node) {
  if (node.kind != Node::Kind::all_to_all_vc) return node.receive_rows;
  std::vector<std::int64_t> column;
  for (std::size_t at = node.rank; at < node.send_rows.size(); at += node.ranks)
    column.push_back(node.send_rows[at]);
  return column;
}

Shape rows_of_input_blocks(const Graph& graph, const Operation& collective) {
  const Node& node = *collective.collective;
  if (!is_all_to_all(node)) return {};
  return rows_of_blocks(graph, collective, collective.inputs[0], rows_sent(node));
}

Shape rows_of_output_blocks(const Graph& graph, const Operation& collective) {
  const Node& node = *collective.collective;
  if (!is_all_to_all(node) && node.kind != Node::Kind::all_gather) return {};
  return rows_of_blocks(graph, collective, collective.output(), rows_received(node));
}

bool share_bucket(const Operation& first, const Operation& second) {
  return first.collective && second.collective && first.collective->bucket >= 0 &&
         first.collective->bucket == second.collective->bucket;
}

std::vector<std::span<const Operation>> tasks_of(const Graph& graph) {
  std::vector<std::span<const Operation>> tasks;
  const std::span all(graph.operations);
  for (std::size_t first = 0, last = 1; first < all.size(); first = last++) {
    while (last < all.size() && share_bucket(all[first], all[last])) ++last;
    if (all[first].collective) tasks.push_back(all.subspan(first, last - first));
  }
  return tasks;
}

void check_collectives(const Graph& graph) {
  std::set<StorageId> laid_out;
  for (const auto task : tasks_of(graph)) {
    // The pass `spreading` is yet to take it out, and to pack its operands.
    if (task[0].in_kernel) continue;
    try {
      for (const Operation& member : task) {
        const auto is_known = [&](TensorId tensor) { return !graph.storage_of(tensor).unknown; };
        if (!std::ranges::all_of(member.outputs, is_known) ||
            !std::ranges::all_of(member.inputs, is_known))
          return;
      }
      for (const auto* operands : {&task[0].inputs, &task[0].outputs}) {
        for (const TensorId tensor : *operands) {
          require(graph.space_of(tensor) == Space::ddr && is_packed(graph, tensor),
                  "its operands must be in DDR, row-major and with no gaps");
        }
      }
      std::set<StorageId> roots;
      for (const TensorId input : task[0].inputs) roots.insert(graph.root_of(input));
      for (const TensorId output : task[0].outputs) {
        require(roots.insert(graph.root_of(output)).second,
                "its input and output must be different storages");
      }
      if (task.size() > 1) check_bucket(graph, task, laid_out);
    } catch (const Error& error) {
      refuse(fmt::format("{}: {}", describe_node(task[0]), error.what()));
    }
  }
}

bool may_fuse(const Graph& graph, const Operation& operation) {
  const Node* node = operation.collective.get();
  return node != nullptr && !node->is_for_experts() && !operation.on_pieces &&
         node->fusion != Node::Fusion::never && node->bucket < 0 &&
         graph.tensors[operation.output()].valid.empty() &&
         is_constant(graph.tensors[operation.output()].shape);
}

std::string why_unfused(const Node& node) {
  // A pass that has seen to a node has taken its `fusion` away, or has given a reason.
  return node.unfused_because.empty() && node.fusion == Node::Fusion::by_id
             ? "the pass that would fuse it was left out"
             : node.unfused_because;
}

std::vector<GradientList> gradients_of(const Graph& graph) {
  std::vector<GradientList> lists;
  for (std::size_t index = 0; index < graph.operations.size(); ++index) {
    const Operation& operation = graph.operations[index];
    const Node* node = operation.collective.get();
    if (!may_fuse(graph, operation) || node->kind != Node::Kind::all_reduce ||
        node->fusion != Node::Fusion::by_split || node->reduction != Op::sum)
      continue;
    auto list = std::ranges::find(lists, node->group, &GradientList::group);
    if (list == lists.end()) list = lists.insert(list, {node->group});
    list->operations.push_back(index);
    list->gradients.push_back(
        {graph.type_of(operation.output()),
         static_cast<std::uint64_t>(bytes_of(graph, operation.output()).value())});
  }
  return lists;
}

}  // namespace plait::ir
