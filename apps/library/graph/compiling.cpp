#include "apps/library/graph/compiling.hpp"

#include <fmt/format.h>

#include "apps/library/graph/graph_state.hpp"
#include "apps/library/runtime_core.hpp"
#include "apps/library/tuning/profile.hpp"
#include "components/graph_optimizer/pass_list.hpp"
#include "interfaces/actor_names.hpp"
#include "interfaces/graph/collectives.hpp"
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
                   schema::Fusion::Builder into) {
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
}

/// Null if the options have none.
Communicator* find_group(const CompileOptions& options, const std::string& name) {
  for (const auto& [given, communicator] : options.groups) {
    if (ir::canonical_group(given) == name) return communicator;
  }
  return nullptr;
}

}  // namespace

Communicator& group_named(const CompileOptions& options, const std::string& name) {
  Communicator* communicator = find_group(options, name);
  if (communicator == nullptr) {
    ir::refuse(fmt::format(
        "the graph has collectives on the group \"{}\", but no communicator is given for it",
        name));
  }
  return *communicator;
}

Splits tuned_splits(const Graph& graph, const CompileOptions& options) {
  Splits splits;
  if (options.tuning || options.tuning_folder.empty() || !options.split_percentages.empty() ||
      !options.split_indices.empty())
    return splits;
  for (const ir::GradientList& list : gradients_of(*with_shapes(Access::state(graph)))) {
    Communicator* communicator = find_group(options, list.group);
    const std::optional<Split> split =
        communicator != nullptr ? tuned_split(*communicator, list.gradients, options.tuning_folder)
                                : stored_split(options.tuning_folder, list.gradients);
    if (split) splits[list.group] = *split;
  }
  return splits;
}

std::shared_ptr<ir::Graph> run_passes(RuntimeCore& core, const Graph& graph,
                                      const CompileOptions& options, const Splits& tuned) {
  const std::vector<std::string> passes =
      options.passes ? *options.passes : default_pass_names(core.registry());
  const int threads = count_threads(core, options);
  const auto fill = [&](schema::Optimize::Builder request) {
    auto names = request.initPasses(passes.size());
    for (unsigned i = 0; i < passes.size(); ++i) names.set(i, passes[i]);
    request.setProfile(options.profile);
    request.setStrategy(options.strategy);
    request.setThreads(threads);
    request.setDeterministic(options.deterministic);
    encode_fusion(options, tuned, request.initFusion());
    request.getFusion().setProfiling(core.device().tracer() != nullptr);
    request.setGraph(core.handles().put(std::make_shared<ir::Graph>(Access::state(graph).graph())));
  };
  const Payload answer = core.ask<schema::Optimize>(actors::graph_optimizer, fill, forever);
  return core.handles().take<ir::Graph>(answer.as<schema::Optimize::Reply>().getGraph());
}

std::shared_ptr<GraphExecutable> prepare(RuntimeCore& core, const std::shared_ptr<ir::Graph>& graph,
                                         const CompileOptions& options,
                                         const std::vector<std::shared_ptr<GraphTask>>& tasks) {
  const int threads = count_threads(core, options);
  if (!options.team) core.threads().grow(threads - 1);
  const Payload answer = core.ask<schema::PrepareGraph>(actors::dispatcher, [&](auto request) {
    request.setGraph(core.handles().put(graph));
    request.setThreads(threads);
    request.setDeterministic(options.deterministic);
    auto handles = request.initTasks(tasks.size());
    for (unsigned i = 0; i < tasks.size(); ++i) handles.set(i, core.handles().put(tasks[i]));
  });
  return core.handles().take<GraphExecutable>(
      answer.as<schema::PrepareGraph::Reply>().getExecutable());
}

std::vector<std::string> default_passes(const Runtime& runtime) {
  return default_pass_names(Access::core(runtime)->registry());
}

std::vector<std::string> supported_operations(const Runtime& runtime) {
  const Payload answer = Access::core(runtime)->ask<schema::ListOperations>(
      actors::graph_optimizer, [](auto /*request*/) {});
  std::vector<std::string> names;
  for (const auto name : answer.as<schema::ListOperations::Reply>().getNames())
    names.emplace_back(name);
  return names;
}

Graph optimize(const Runtime& runtime, const Graph& graph, const CompileOptions& options) {
  return detail::make_graph(
      run_passes(*Access::core(runtime), graph, options, tuned_splits(graph, options)));
}

}  // namespace plait
