#include "apps/library/graph/compiling.hpp"

#include <fmt/format.h>

#include "apps/library/communicator_state.hpp"
#include "apps/library/graph/graph_state.hpp"
#include "apps/library/runtime_core.hpp"
#include "interfaces/graph/require.hpp"
#include "interfaces/host/actor_names.hpp"
#include "interfaces/host/text.hpp"
#include "interfaces/schemas/dispatcher.capnp.h"
#include "interfaces/schemas/graph_optimizer.capnp.h"

namespace plait {
namespace {

using detail::Access;

/// The caller works too, beside the device threads.
int count_threads(RuntimeCore& core, const CompileOptions& options) {
  if (options.threads < 0)
    ir::refuse(fmt::format("threads is {}; give at least 1, or 0 for automatic", options.threads));
  return std::min(options.threads > 0 ? options.threads : core.device().profile().cores,
                  core.threads().most() + 1);
}

void encode_fusion(const CompileOptions& options, const Splits& tuned,
                   const std::map<std::string, GroupFacts>& facts, schema::Fusion::Builder into) {
  const auto list = [](const auto& values) { return kj::arrayPtr(values.data(), values.size()); };
  into.setPercentages(list(options.split_percentages));
  into.setIndices(list(options.split_indices));
  auto entries = into.initTuned(tuned.size());
  for (unsigned i = 0; const auto& [group, split] : tuned) {
    entries[i].setGroup(group);
    entries[i++].setSplit(list(split));
  }
  into.setBroadcastBytes(options.broadcast_fusion_bytes);
  into.setTuning(options.tuning);
  into.setTuningFolder(options.tuning_folder.string());
  auto groups = into.initGroups(facts.size());
  for (unsigned i = 0; const auto& [name, group] : facts) {
    groups[i].setName(name);
    groups[i].setSize(group.size);
    groups[i++].setUsesNetwork(group.uses_network);
  }
}

template <class Request>
std::vector<std::string> ask_for_names(const Runtime& runtime) {
  const Payload answer =
      Access::core(runtime)->ask<Request>(actors::graph_optimizer, [](auto /*request*/) {});
  std::vector<std::string> names;
  for (const auto name : answer.as<typename Request::Reply>().getNames()) names.emplace_back(name);
  return names;
}

}  // namespace

std::shared_ptr<ir::Graph> run_passes(RuntimeCore& core, const Graph& graph,
                                      const CompileOptions& options, const Splits& tuned) {
  const int threads = count_threads(core, options);
  const std::string profile(is_word(options.profile, "host")
                                ? core.devices()[options.device].tile_profile()
                                : options.profile);
  const auto fill = [&](schema::Optimize::Builder request) {
    if (options.passes) {
      auto names = request.initPasses(options.passes->size());
      for (unsigned i = 0; const std::string& name : *options.passes) names.set(i++, name);
    }
    request.setProfile(profile);
    request.setStrategy(options.strategy);
    request.setThreads(threads);
    request.setDeterministic(options.deterministic);
    encode_fusion(options, tuned, group_facts(Access::state(graph).graph(), options),
                  request.initFusion());
    request.getFusion().setProfiling(core.tracer() != nullptr);
    request.setGraph(core.handles().put(std::make_shared<ir::Graph>(Access::state(graph).graph())));
  };
  const Payload answer = core.ask<schema::Optimize>(actors::graph_optimizer, fill, forever);
  return core.handles().take<ir::Graph>(answer.as<schema::Optimize::Reply>().getGraph());
}

PreparedGraph prepare(RuntimeCore& core, const std::shared_ptr<ir::Graph>& graph,
                      const CompileOptions& options) {
  const int threads = count_threads(core, options);
  const auto groups = groups_of(*graph, options, core);
  Device& device = core.devices()[options.device];
  const bool has_whole_matmul =
      std::ranges::count(graph->operations, ir::Kind::matmul, &ir::Operation::kind) > 0;
  ir::require(
      !has_whole_matmul || !is_word(options.profile, "cuda") || device.tile_profile() == "cuda",
      "the profile cuda leaves large matmuls to a GPU's library, which the device {} lacks; choose "
      "the device cuda, or another profile",
      options.device);
  device.wake_up();
  for (const ir::Operation& operation : graph->operations) {
    if (operation.is_collective()) device.prepare_moves(graph->type_of(operation.output()));
  }
  if (!options.team) core.threads().grow(threads - 1);
  PreparedGraph prepared;
  if (options.tuning) prepared.ready_times = std::make_shared<std::vector<TimePoint>>();
  const Payload answer = core.ask<schema::PrepareGraph>(actors::dispatcher, [&](auto request) {
    request.setGraph(core.handles().put(graph));
    request.setThreads(threads);
    request.setDeterministic(options.deterministic);
    request.setAllowTf32(options.allow_tf32);
    if (options.device != "cpu") request.setDevice(options.device);
    if (options.tuning) request.setReadyTimes(core.handles().put(prepared.ready_times));
    for (auto group = groups.begin(); auto into : request.initGroups(groups.size())) {
      const auto& [name, communicator] = *group++;
      into.setName(name);
      into.setGroup(communicator->group_handle());
      into.setOrder(core.handles().put(communicator->order()));
      into.setTimeoutMs(communicator->settings().timeout.count());
      prepared.is_crowded = prepared.is_crowded || communicator->is_crowded();
    }
  });
  const auto reply = answer.as<schema::PrepareGraph::Reply>();
  prepared.executable = core.handles().take<GraphExecutable>(reply.getExecutable());
  prepared.executable->await_kernels();
  for (const auto task : reply.getTasks()) {
    TaskInfo& info =
        prepared.tasks.emplace_back(TaskInfo{.collective = task.getCollective(),
                                             .group = task.getGroup(),
                                             .bytes = task.getBytes(),
                                             .stream = task.getStream(),
                                             .workspace_bytes = task.getWorkspaceBytes(),
                                             .unfused_because = task.getUnfusedBecause(),
                                             .bands = static_cast<int>(task.getBands())});
    for (const auto node : task.getNodes()) info.nodes.emplace_back(node);
    if (task.hasAlgorithm()) groups.at(info.group)->note_graph_algorithm(task.getAlgorithm());
  }
  return prepared;
}

std::vector<std::string> default_passes(const Runtime& runtime) {
  return ask_for_names<schema::ListPasses>(runtime);
}

std::vector<std::string> supported_operations(const Runtime& runtime) {
  return ask_for_names<schema::ListOperations>(runtime);
}

Graph optimize(const Runtime& runtime, const Graph& graph, const CompileOptions& options) {
  return detail::make_graph(
      run_passes(*Access::core(runtime), graph, options, tuned_splits(graph, options)));
}

}  // namespace plait
