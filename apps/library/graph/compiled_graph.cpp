#include <fmt/format.h>

#include <mutex>

#include "apps/library/graph/collective_task.hpp"
#include "apps/library/graph/compiling.hpp"
#include "apps/library/graph/graph_state.hpp"
#include "apps/library/graph/ports.hpp"
#include "apps/library/graph/team_run.hpp"
#include "apps/library/graph/tuning_mode.hpp"
#include "apps/library/runtime_core.hpp"
#include "apps/library/tuning/profile.hpp"
#include "platform/waiting.hpp"

namespace plait {

using detail::Access;

class detail::CompiledState {
 public:
  CompiledState(const Runtime& runtime, const Graph& given, const CompileOptions& options,
                const Splits& tuned)
      : graph(run_passes(*Access::core(runtime), given, options, tuned)),
        runtime_(runtime),
        executable_(prepare(*Access::core(runtime), graph, options, make_tasks(options))),
        ports_(*graph),
        team_(options.team),
        team_seats_(team_ ? executable_->vacate_seats() : 0) {
    for (const auto& task : collectives) task->load();
    if (!options.tuning) return;
    const auto shaped = with_shapes(Access::state(given));
    timer.emplace(*shaped, traces_);
    summarize_gradients(*shaped, options.tuning_folder);
  }
  CompiledState(const CompiledState&) = delete;
  CompiledState& operator=(const CompiledState&) = delete;
  // A device thread may hold the executable for a moment longer, and with it the tasks.
  ~CompiledState() {
    for (const auto& task : collectives) task->unload();
  }

  /// In tuning mode it then writes the profiles into `folder`, if there is one.
  void run(std::span<const ConstBuffer> inputs, std::span<const Buffer> outputs) {
    Scheduler& scheduler = Access::core(runtime_)->threads();
    const std::int64_t batch = ports_.check(inputs, outputs);
    const std::scoped_lock lock(mutex_);
    int spins = spins_with_own_core;
    for (const auto& task : collectives) {
      if (task->communicator().is_crowded()) spins = 0;
    }
    executable_->start(batch, inputs, outputs);
    const auto lead = [&] { drive(*executable_, scheduler, spins); };
    if (team_seats_ > 1) {
      run_with_team(team_, team_seats_, *executable_, scheduler, std::cref(lead));
    } else {
      lead();
    }
    if (timer) timer->note_run();
    if (!timer || folder.empty()) return;
    for (const ir::GradientList& list : timer->measured()) write_profile(folder, list.gradients);
  }

  const std::shared_ptr<ir::Graph> graph;
  std::vector<std::shared_ptr<CollectiveTask>> collectives;
  std::optional<GradientTimer> timer;
  std::filesystem::path folder;

 private:
  std::vector<std::shared_ptr<GraphTask>> make_tasks(const CompileOptions& options) {
    std::vector<std::shared_ptr<GraphTask>> tasks;
    if (std::ranges::any_of(graph->storages, &ir::Storage::unknown)) return tasks;
    std::map<const Communicator*, std::string> names;
    for (const auto nodes : tasks_of(*graph)) {
      const ir::CollectiveNode& node = *nodes[0].collective;
      if (node.kind == ir::CollectiveNode::Kind::trace) {
        tasks.push_back(
            traces_.emplace_back(std::make_shared<TraceTask>(Access::core(runtime_)->threads())));
        continue;
      }
      const Communicator& group = group_named(options, node.group);
      CommunicatorState& state = Access::state(group);
      if (Access::core(state.runtime()) != Access::core(runtime_))
        ir::refuse(fmt::format("the group \"{}\" belongs to another runtime", node.group));
      if (const std::string& name = names.try_emplace(&group, node.group).first->second;
          name != node.group) {
        ir::refuse(fmt::format(R"(the groups "{}" and "{}" are one communicator; use one name)",
                               name, node.group));
      }
      tasks.push_back(
          collectives.emplace_back(std::make_shared<CollectiveTask>(*graph, nodes, state)));
    }
    return tasks;
  }

  Runtime runtime_;
  std::vector<std::shared_ptr<TraceTask>> traces_;
  std::shared_ptr<GraphExecutable> executable_;
  Ports ports_;
  Team team_;
  int team_seats_;
  std::mutex mutex_;
};

CompiledGraph::CompiledGraph(const Runtime& runtime, const Graph& graph,
                             const CompileOptions& options)
    : state_(std::make_unique<detail::CompiledState>(runtime, graph, options,
                                                     tuned_splits(graph, options))) {
  state_->folder = options.tuning_folder;
}
CompiledGraph::CompiledGraph(CompiledGraph&& other) noexcept = default;
CompiledGraph& CompiledGraph::operator=(CompiledGraph&& other) noexcept = default;
CompiledGraph::~CompiledGraph() = default;

void CompiledGraph::run(std::span<const ConstBuffer> inputs, std::span<const Buffer> outputs) {
  if (!state_) Access::refuse_moved_from("compiled graph");
  state_->run(inputs, outputs);
}

Graph CompiledGraph::graph() const {
  if (!state_) Access::refuse_moved_from("compiled graph");
  return detail::make_graph(state_->graph);
}

std::vector<TaskInfo> CompiledGraph::tasks() const {
  if (!state_) Access::refuse_moved_from("compiled graph");
  std::vector<TaskInfo> tasks;
  tasks.reserve(state_->collectives.size());
  for (const auto& task : state_->collectives) tasks.push_back(task->info());
  return tasks;
}

void tune(const Runtime& runtime, const Graph& graph, CompileOptions options,
          std::span<const ConstBuffer> inputs, std::span<const Buffer> outputs) {
  constexpr int timed_runs = 5;
  options.split_percentages = {};
  options.split_indices = {};
  options.tuning = true;
  const std::vector<ir::GradientList> lists = [&] {
    detail::CompiledState alone(runtime, graph, options, {});
    for (int run = 0; run < timed_runs; ++run) alone.run(inputs, outputs);
    return alone.timer.value().measured();
  }();
  options.tuning = false;
  Splits splits;
  for (const ir::GradientList& list : lists) {
    std::optional<detail::CompiledState> candidate;
    const auto use = [&](const Split& split) {
      splits[list.group] = split;
      candidate.emplace(runtime, graph, options, splits);
    };
    tune_split(group_named(options, list.group), list.gradients, options.tuning_folder, use,
               [&] { candidate.value().run(inputs, outputs); });
  }
}

}  // namespace plait
