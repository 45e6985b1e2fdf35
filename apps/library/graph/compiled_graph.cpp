#include "apps/library/graph/compiled_state.hpp"
#include "apps/library/graph/graph_state.hpp"

namespace plait {

using detail::Access;

CompiledGraph::CompiledGraph(const Runtime& runtime, const Graph& graph,
                             const CompileOptions& options)
    : state_(std::make_unique<detail::CompiledState>(
          runtime, graph, options, tuned_splits(graph, options), options.tuning_folder)) {}
CompiledGraph::CompiledGraph(CompiledGraph&& other) noexcept = default;
CompiledGraph& CompiledGraph::operator=(CompiledGraph&& other) noexcept = default;
CompiledGraph::~CompiledGraph() = default;

void CompiledGraph::run(std::span<const ConstBuffer> inputs, std::span<const Buffer> outputs,
                        std::span<const SizeValue> sizes) {
  if (!state_) Access::refuse_moved_from("compiled graph");
  state_->run(inputs, outputs, sizes);
}

Event CompiledGraph::run(Stream& stream, std::span<const ConstBuffer> inputs,
                         std::span<const Buffer> outputs, std::span<const SizeValue> sizes) {
  if (!state_) Access::refuse_moved_from("compiled graph");
  return state_->enqueue(stream, inputs, outputs, sizes);
}

void CompiledGraph::launch(CudaStream stream, std::span<const ConstBuffer> inputs,
                           std::span<const Buffer> outputs, std::span<const SizeValue> sizes) {
  if (!state_) Access::refuse_moved_from("compiled graph");
  state_->launch(stream, inputs, outputs, sizes);
}

Timeline CompiledGraph::timeline(std::span<const ConstBuffer> inputs,
                                 std::span<const Buffer> outputs,
                                 std::span<const SizeValue> sizes) {
  if (!state_) Access::refuse_moved_from("compiled graph");
  Timeline timeline;
  state_->run(inputs, outputs, sizes, &timeline);
  return timeline;
}

Graph CompiledGraph::graph() const {
  if (!state_) Access::refuse_moved_from("compiled graph");
  return detail::make_graph(state_->graph());
}

std::vector<TaskInfo> CompiledGraph::tasks() const {
  if (!state_) Access::refuse_moved_from("compiled graph");
  return state_->tasks();
}

}  // namespace plait
