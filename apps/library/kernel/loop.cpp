// A loop's body is ordinary code, which runs while it is recorded. What it rebinds or counts would
// carry from trip to trip for the reader, but not in the kernel. So it is recorded a second time,
// and must do the same again.

#include "apps/library/graph/graph_state.hpp"
#include "apps/library/kernel/recording.hpp"
#include "interfaces/graph/require.hpp"

namespace plait {
namespace {

using detail::Recording;

/// Compares two recordings of one body. They have the same variables, but tensors of their own.
class Trips {
 public:
  Trips(const ir::Graph& graph, const Recording::Scope& scope) : graph_(graph), scope_(scope) {}

  /// From the start.
  std::size_t count_alike(std::span<const ir::Operation> first,
                          std::span<const ir::Operation> second) {
    std::size_t count = 0;
    while (count < std::min(first.size(), second.size()) && are_alike(first[count], second[count]))
      ++count;
    return count;
  }

 private:
  bool are_alike(const ir::Operation& first, ir::Operation second) {
    const auto same = [this](ir::TensorId a, ir::TensorId b) { return are_same_tensor(a, b); };
    if (!std::ranges::equal(first.inputs, second.inputs, same) ||
        !std::ranges::equal(first.outputs, second.outputs, same))
      return false;
    if (first.call && second.call && *first.call == *second.call) second.call = first.call;
    if (first.collective && second.collective && *first.collective == *second.collective)
      second.collective = first.collective;
    second.inputs = first.inputs;
    second.outputs = first.outputs;
    second.wishes = first.wishes;
    second.label = first.label;
    second.line = first.line;
    return first == second;
  }

  bool are_same_tensor(ir::TensorId first, ir::TensorId second) {
    const ir::Tensor& a = graph_.tensors[first];
    const ir::Tensor& b = graph_.tensors[second];
    return a.shape == b.shape && a.offset == b.offset && a.valid == b.valid &&
           are_same_storage(a.storage, b.storage);
  }

  bool are_same_storage(ir::StorageId first, ir::StorageId second) {
    const ir::Storage& a = graph_.storages[first];
    const ir::Storage& b = graph_.storages[second];
    if (a.type != b.type || a.shape != b.shape) return false;
    if (a.data && b.data) return a.data == b.data || std::ranges::equal(*a.data, *b.data);
    if (a.alias && b.alias) {
      return a.alias->offset == b.alias->offset && a.alias->strides == b.alias->strides &&
             are_same_storage(a.alias->root, b.alias->root);
    }
    if (std::min(first, second) < scope_.storage) return first == second;
    return twins_.try_emplace(first, second).first->second == second;
  }

  const ir::Graph& graph_;
  const Recording::Scope& scope_;
  std::map<ir::StorageId, ir::StorageId> twins_;
};

}  // namespace

struct Loop::State {
  enum class Stage : std::uint8_t { ready, first, second, ended };

  std::shared_ptr<detail::GraphState> graph;
  std::shared_ptr<Recording> recording;
  ir::Operation opening;
  Size start;
  Size step;
  Stage stage = Stage::ready;
  std::size_t depth = 0;
  std::size_t first_end = 0;

  /// Takes the second recording out again.
  void compare_trips() const {
    const Recording::Scope& scope = recording->scopes.back();
    std::vector<ir::Operation>& all = graph->own_graph().operations;
    const std::span first = std::span(all).first(first_end).subspan(scope.operation + 1);
    const std::span second = std::span(all).subspan(first_end);
    const std::size_t alike = Trips(graph->graph(), scope).count_alike(first, second);
    if (alike == std::max(first.size(), second.size())) return all.resize(first_end);
    ir::refuse(recording->fault = fmt::format(
                   "{}: this does something else in the next trip of the loop at {}. The body is "
                   "recorded once for all trips, so a name that it rebinds, as in n += 1, does not "
                   "carry. Compute the value from the loop's index, or keep it in a local tensor",
                   (alike < second.size() ? second : first)[alike].line, opening.line));
  }
};

Loop::Loop(std::unique_ptr<State> state) : state_(std::move(state)) {}
Loop::Loop(Loop&& other) noexcept = default;

Loop::~Loop() = default;

std::optional<Size> Loop::next() {
  using enum State::Stage;
  if (!state_) detail::Access::refuse_moved_from("loop");
  State& loop = *state_;
  detail::GraphState& graph = *loop.graph;
  ir::require(graph.recording == loop.recording && loop.stage != ended,
              "a loop runs once, while its kernel is recorded; make another");
  Recording& recording = *loop.recording;
  if (loop.stage == ready) {
    loop.opening.variable = append_control(graph, loop.opening);
    loop.opening.line = graph.graph().operations.back().line;
    loop.depth = recording.scopes.size();
    loop.stage = first;
    return loop.start + (loop.step * ir::index_numbered(loop.opening.variable));
  }
  if (recording.scopes.size() != loop.depth) {
    recording.fault =
        detail::unfinished_scope(graph.graph().operations[recording.scopes.back().operation]);
    ir::refuse(recording.fault);
  }
  // The loops inside a second recording have been compared in the first.
  if (loop.stage == first && recording.repeating == 0) {
    expire_scope(graph);
    recording.scopes.back().body = loop.first_end = graph.graph().operations.size();
    recording.is_in_scope.resize(graph.own_graph().variables = loop.opening.variable + 1);
    ++recording.repeating;
    loop.stage = second;
    return loop.start + (loop.step * ir::index_numbered(loop.opening.variable));
  }
  if (std::exchange(loop.stage, ended) == second) {
    --recording.repeating;
    loop.compare_trips();
  }
  close_scope(graph);
  return std::nullopt;
}

Loop KernelBuilder::begin_loop(bool is_parallel, const Size& start, const Size& stop,
                               const Size& step, SourceLine line) {
  const std::shared_ptr<detail::GraphState>& graph = detail::Access::shared_state(*this);
  recording_of(*graph, "a loop").note(line);
  ir::require(step != 0, "a loop's step must not be 0");
  const bool falls = ir::at_least(-1, step);
  if (!falls) {
    graph->edit([&](ir::Graph& own) {
      ir::Builder(own).require(step - 1, "a step that is known only in the run must be positive");
    });
  }
  const Size trips =
      falls ? ir::count_steps(start - stop, -step) : ir::count_steps(stop - start, step);
  return Loop(std::make_unique<Loop::State>(
      Loop::State{graph,
                  graph->recording,
                  {.kind = is_parallel ? ir::Kind::parallel : ir::Kind::loop, .sizes = {trips}},
                  start,
                  step}));
}

Loop KernelBuilder::loop(const Size& start, const Size& stop, const Size& step, SourceLine line) {
  return begin_loop(false, start, stop, step, line);
}

Loop KernelBuilder::parallel(const Size& start, const Size& stop, const Size& step,
                             SourceLine line) {
  return begin_loop(true, start, stop, step, line);
}

}  // namespace plait
