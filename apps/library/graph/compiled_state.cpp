#include "apps/library/graph/compiled_state.hpp"

#include <fmt/format.h>

#include "apps/library/graph/graph_state.hpp"
#include "apps/library/graph/team_run.hpp"
#include "apps/library/runtime_core.hpp"
#include "apps/library/tuning/profile.hpp"
#include "platform/threads/waiting.hpp"

namespace plait::detail {

CompiledState::CompiledState(const Runtime& runtime, const Graph& given,
                             const CompileOptions& options, const Splits& tuned,
                             std::filesystem::path profile_folder)
    : runtime_(runtime),
      graph_(run_passes(*Access::core(runtime), given, options, tuned)),
      executable_(prepare(*Access::core(runtime), graph_, options, make_tasks(options))),
      ports_(*graph_),
      team_(options.team),
      team_seats_(team_ ? executable_->vacate_seats() : 0),
      profile_folder_(std::move(profile_folder)) {
  for (const auto& task : collectives_) task->load();
  if (Tracer* tracer = Access::core(runtime)->tracer())
    tracer->record({share_label({.track = "graphs", .name = "compiled"}), tracer->now()});
  if (!options.tuning) return;
  const auto shaped = with_shapes(Access::state(given));
  timer_.emplace(*shaped, traces_);
  summarize_gradients(*shaped, options.tuning_folder);
}

// A device thread may hold the executable for a moment longer, and with it the tasks.
CompiledState::~CompiledState() {
  for (const auto& task : collectives_) task->unload();
}

void CompiledState::run(std::span<const ConstBuffer> inputs, std::span<const Buffer> outputs) {
  Scheduler& scheduler = Access::core(runtime_)->threads();
  const std::int64_t batch = ports_.check(inputs, outputs);
  const std::scoped_lock lock(mutex_);
  int spins = spins_with_own_core;
  for (const auto& task : collectives_) {
    if (task->communicator().is_crowded()) spins = 0;
  }
  executable_->start(batch, inputs, outputs);
  const auto lead = [&] { drive(*executable_, scheduler, spins); };
  if (team_seats_ > 1) {
    run_with_team(team_, team_seats_, *executable_, scheduler, std::cref(lead));
  } else {
    lead();
  }
  if (timer_) timer_->note_run();
  if (!timer_ || profile_folder_.empty()) return;
  for (const ir::GradientList& list : timer_->measured())
    write_profile(profile_folder_, list.gradients);
}

std::vector<TaskInfo> CompiledState::tasks() const {
  std::vector<TaskInfo> tasks;
  tasks.reserve(collectives_.size());
  for (const auto& task : collectives_) tasks.push_back(task->info());
  return tasks;
}

std::vector<std::shared_ptr<GraphTask>> CompiledState::make_tasks(const CompileOptions& options) {
  std::vector<std::shared_ptr<GraphTask>> tasks;
  if (std::ranges::any_of(graph_->storages, &ir::Storage::unknown)) return tasks;
  std::map<const Communicator*, std::string> names;
  for (const auto nodes : tasks_of(*graph_)) {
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
      ir::refuse(fmt::format(R"(the groups "{}" and "{}" are one communicator; use one name)", name,
                             node.group));
    }
    tasks.push_back(
        collectives_.emplace_back(std::make_shared<CollectiveTask>(*graph_, nodes, state)));
  }
  return tasks;
}

}  // namespace plait::detail
