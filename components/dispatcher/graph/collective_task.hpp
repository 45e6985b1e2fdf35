#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "components/dispatcher/graph/expert_node.hpp"
#include "components/dispatcher/graph/group_plans.hpp"
#include "components/dispatcher/graph/task.hpp"
#include "interfaces/graph/graph.hpp"
#include "interfaces/schemas/dispatcher.capnp.h"
#include "interfaces/stream/call_order.hpp"

namespace plait {

/// A communicator, as a graph's tasks use it.
struct TaskGroup {
  std::shared_ptr<CallOrder> order;
  std::shared_ptr<Group> group;
  std::shared_ptr<GroupPlans> plans;
  Milliseconds timeout;
};

/// A collective node, or a bucket of them, on its communicator. Each run of it is a call of that
/// communicator, with the numbers, checks and errors of any other. It never touches its buffers.
///
/// A run of a size that has no plan yet asks the dispatcher when it is submitted, and is blocked
/// until the plan is there. After that, runs of that size allocate nothing.
class CollectiveTask final : public GraphTask, public std::enable_shared_from_this<CollectiveTask> {
 public:
  /// Refuses a node that does not fit the communicator.
  CollectiveTask(const ir::Graph& graph, std::span<const ir::Operation> nodes, TaskGroup group,
                 Scheduler& scheduler);

  /// From the dispatcher's handlers, before the task is shared: gets the plan for the graph's own
  /// shapes, so that a run need not. It waits for no peer. `on_end` is told of a failure, or null.
  void load(DeviceId device, std::function<void(const SharedError&)> on_end);

  /// Once it is loaded.
  void describe(schema::PrepareGraph::TaskInfo::Builder into) const;

  [[nodiscard]] std::unique_ptr<TaskRun> make_run() const override;
  void check_usable() const override;
  void check_rows(std::int64_t rows) const override;
  [[nodiscard]] bool keeps_own_input() const override;
  [[nodiscard]] std::uint32_t paced_parts() const override;

 private:
  class Run;
  using Kind = ir::CollectiveNode::Kind;

  /// The blocks of one side of an uneven all-to-all.
  struct Side {
    std::vector<std::size_t> counts;
    std::vector<std::size_t> offsets;
  };

  void check_fit() const;
  [[noreturn]] void refuse_destroyed() const;
  [[nodiscard]] MarshalledCall marshalled(ConstBuffer input, ConstBuffer output,
                                          bool in_place) const;

  std::shared_ptr<const ir::CollectiveNode> node_;
  TaskGroup group_;
  Scheduler& scheduler_;
  DataType type_;
  std::size_t input_count_ = 0;
  std::size_t output_count_ = 0;
  bool in_place_ = false;
  std::optional<std::uint32_t> bucket_digest_;
  std::optional<ExpertNode> experts_;
  Side sent_;
  Side received_;
  std::int64_t rows_ = 0;
  std::vector<std::string> node_names_;
  /// For errors, as in `the node "sum" (model.py:12)`.
  std::string title_;
  GroupPlans::Entry loaded_;
};

}  // namespace plait
