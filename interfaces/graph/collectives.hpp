#pragma once

// The rules of collective nodes, which passes, the dispatcher and the library share.

#include <span>
#include <string>
#include <vector>

#include "interfaces/graph/graph.hpp"
#include "plait/tuning.hpp"

namespace plait::ir {

/// The world also goes by HCCL's name for it.
std::string canonical_group(std::string name);

/// Refuses all but 0, 1 and 2.
CollectiveNode::Fusion fusion_numbered(int number);

/// The user's name for it, or one made of its kind and its output.
std::string node_name(const Operation& collective);
/// For errors, as in `the node "sum" (model.py:12)`.
std::string describe_node(const Operation& collective);
inline std::string trace_name(const Operation& all_reduce) {
  return node_name(all_reduce) + "/trace";
}

/// Gives the operation a node of its own, to be changed.
CollectiveNode& edit_node(Operation& collective);

/// What the node's output is like, or a refusal that says why it is not supported. `operand` is its
/// input; of a receive, the output as it is declared.
Form infer_collective(const Operation& collective, const Form& operand);

/// The strides under which the valid elements follow each other with no gaps; and whether a
/// tensor's do, as those of a collective's operands must.
Sizes packed_strides(const Form& form);
bool is_packed(const Graph& graph, TensorId tensor);

/// Of an uneven all-to-all, the rows that this rank sends to each rank, or receives from it.
std::vector<std::int64_t> rows_sent(const CollectiveNode& node);
std::vector<std::int64_t> rows_received(const CollectiveNode& node);

/// The rows of each rank's block, in the input of an all-to-all, and in the result of that or of an
/// all-gather. Empty unless that tensor is all of a storage with a fixed shape of two axes or more.
Shape rows_of_input_blocks(const Graph& graph, const Operation& collective);
Shape rows_of_output_blocks(const Graph& graph, const Operation& collective);

/// Whether two neighbours in the list are one call.
bool share_bucket(const Operation& first, const Operation& second);

/// A graph's *tasks*, in order: each is one collective node, or a bucket of them.
std::vector<std::span<const Operation>> tasks_of(const Graph& graph);

/// Refuses operands that have gaps in memory, and buckets that cannot be laid out.
void check_collectives(const Graph& graph);

/// Whether it can join a bucket that is made of its members' own storages: it has a fixed shape and
/// no bucket yet, and is of no user's kernel.
bool may_fuse(const Graph& graph, const Operation& operation);

/// For `TaskInfo::unfused_because`.
std::string why_unfused(const CollectiveNode& node);

/// The all-reduces of one group that its split governs.
struct GradientList {
  std::string group;
  std::vector<std::size_t> operations = {};
  std::vector<Gradient> gradients = {};
};

/// In the order of their first gradients.
std::vector<GradientList> gradients_of(const Graph& graph);

}  // namespace plait::ir
