#include <fmt/format.h>

#include <mutex>

#include "apps/library/graph/graph_state.hpp"
#include "apps/library/graph/ports.hpp"
#include "apps/library/runtime_core.hpp"
#include "components/graph_optimizer/pass_list.hpp"
#include "interfaces/actor_names.hpp"
#include "interfaces/graph/executable.hpp"
#include "interfaces/schemas/dispatcher.capnp.h"
#include "interfaces/schemas/graph_optimizer.capnp.h"
#include "platform/waiting.hpp"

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

std::shared_ptr<ir::Graph> run_passes(RuntimeCore& core, const Graph& graph,
                                      const CompileOptions& options) {
  const std::vector<std::string> passes = options.passes ? *options.passes : default_passes();
  const int threads = count_threads(core, options);
  const auto fill = [&](schema::Optimize::Builder request) {
    auto names = request.initPasses(passes.size());
    for (unsigned i = 0; i < passes.size(); ++i) names.set(i, passes[i]);
    request.setProfile(options.profile);
    request.setStrategy(options.strategy);
    request.setThreads(threads);
    request.setDeterministic(options.deterministic);
    request.setGraph(core.handles().put(std::make_shared<ir::Graph>(Access::state(graph).graph())));
  };
  const Payload answer = core.ask<schema::Optimize>(actors::graph_optimizer, fill, forever);
  return core.handles().take<ir::Graph>(answer.as<schema::Optimize::Reply>().getGraph());
}

std::shared_ptr<GraphExecutable> prepare(RuntimeCore& core, const std::shared_ptr<ir::Graph>& graph,
                                         const CompileOptions& options) {
  const int threads = count_threads(core, options);
  core.threads().grow(threads - 1);
  const Payload answer = core.ask<schema::PrepareGraph>(actors::dispatcher, [&](auto request) {
    request.setGraph(core.handles().put(graph));
    request.setThreads(threads);
    request.setDeterministic(options.deterministic);
  });
  return core.handles().take<GraphExecutable>(
      answer.as<schema::PrepareGraph::Reply>().getExecutable());
}

}  // namespace

class detail::CompiledState {
 public:
  CompiledState(const Runtime& runtime, const Graph& given, const CompileOptions& options)
      : graph(run_passes(*Access::core(runtime), given, options)),
        runtime_(runtime),
        executable_(prepare(*Access::core(runtime), graph, options)),
        ports_(*graph) {}

  void run(std::span<const ConstBuffer> inputs, std::span<const Buffer> outputs) {
    Scheduler& scheduler = Access::core(runtime_)->threads();
    const std::int64_t batch = ports_.check(inputs, outputs);
    const std::scoped_lock lock(mutex_);
    executable_->start(batch, inputs, outputs);
    drive(*executable_, scheduler, spins_with_own_core);
  }

  const std::shared_ptr<ir::Graph> graph;

 private:
  Runtime runtime_;
  std::shared_ptr<GraphExecutable> executable_;
  Ports ports_;
  std::mutex mutex_;
};

std::vector<std::string> default_passes() { return default_pass_names(); }

Graph optimize(const Runtime& runtime, const Graph& graph, const CompileOptions& options) {
  return detail::make_graph(run_passes(*Access::core(runtime), graph, options));
}

CompiledGraph::CompiledGraph(const Runtime& runtime, const Graph& graph,
                             const CompileOptions& options)
    : state_(std::make_unique<detail::CompiledState>(runtime, graph, options)) {}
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

}  // namespace plait
