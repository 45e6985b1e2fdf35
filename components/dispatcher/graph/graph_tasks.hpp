#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "components/dispatcher/graph/collective_task.hpp"
#include "interfaces/schemas/dispatcher.capnp.h"

namespace plait {

/// The tasks that a `PrepareGraph` needs.
struct GraphTasks {
  /// `groups` are by the nodes' names for them. `ready_times` gets an entry for each trace node.
  GraphTasks(const ir::Graph& graph, const std::map<std::string, TaskGroup>& groups,
             const std::shared_ptr<std::vector<TimePoint>>& ready_times, Scheduler& scheduler);

  /// From the dispatcher's handlers: loads all plans. `on_end` is told of the first failure, or
  /// null.
  void load(DeviceId device, const std::function<void(const SharedError&)>& on_end) const;
  /// Once they are loaded.
  void describe(schema::PrepareGraph::Reply::Builder reply) const;

  /// For `ir::tasks_of(graph)`.
  std::vector<std::shared_ptr<const GraphTask>> all;
  std::vector<std::shared_ptr<CollectiveTask>> collectives;
};

}  // namespace plait
