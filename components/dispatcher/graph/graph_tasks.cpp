#include "components/dispatcher/graph/graph_tasks.hpp"

#include <algorithm>

#include "components/dispatcher/graph/trace_task.hpp"
#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/require.hpp"

namespace plait {

GraphTasks::GraphTasks(const ir::Graph& graph, const std::map<std::string, TaskGroup>& groups,
                       const std::shared_ptr<std::vector<TimePoint>>& ready_times,
                       Scheduler& scheduler) {
  // Binding refuses such a graph, and says why.
  if (std::ranges::any_of(graph.storages, &ir::Storage::unknown)) return;
  const auto is_trace = [](std::span<const ir::Operation> nodes) {
    return nodes[0].collective->kind == ir::CollectiveNode::Kind::trace;
  };
  const auto tasks = tasks_of(graph);
  ready_times->resize(std::ranges::count_if(tasks, is_trace));
  TimePoint* ready = ready_times->data();
  for (const auto nodes : tasks) {
    if (is_trace(nodes)) {
      all.push_back(
          std::make_shared<TraceTask>(scheduler, std::shared_ptr<TimePoint>(ready_times, ready++)));
      continue;
    }
    const std::string& name = nodes[0].collective->group;
    const auto group = groups.find(name);
    ir::require(group != groups.end(),
                "the graph has collectives on the group \"{}\", which the request lacks", name);
    all.push_back(collectives.emplace_back(
        std::make_shared<CollectiveTask>(graph, nodes, group->second, scheduler)));
  }
}

void GraphTasks::load(DeviceId device,
                      const std::function<void(const SharedError&)>& on_end) const {
  struct Loading {
    std::size_t left;
    SharedError error;
  };
  const auto loading = std::make_shared<Loading>(Loading{collectives.size() + 1, nullptr});
  const auto count_down = [loading, on_end](const SharedError& error) {
    if (!loading->error) loading->error = error;
    if (--loading->left == 0) on_end(loading->error);
  };
  for (const auto& task : collectives) task->load(device, count_down);
  count_down(nullptr);
}

void GraphTasks::describe(schema::PrepareGraph::Reply::Builder reply) const {
  if (collectives.empty()) return;
  auto tasks = reply.initTasks(collectives.size());
  for (unsigned i = 0; i < tasks.size(); ++i) collectives[i]->describe(tasks[i]);
}

}  // namespace plait
