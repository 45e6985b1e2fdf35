// Tensors are never taken back, since the user may still hold them. They only go out of scope.

#include "apps/library/kernel/recording.hpp"

#include "apps/library/graph/graph_state.hpp"
#include "apps/library/kernel/unused_work.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/require.hpp"

namespace plait::detail {
namespace {

void require_known_variables(const GraphState& state, const ir::Operation& operation) {
  const std::vector<bool>& is_in_scope = state.recording->is_in_scope;
  const auto check = [&](const ir::Atom& atom) {
    ir::require(
        !atom.is_variable() || (atom.variable < is_in_scope.size() && is_in_scope[atom.variable]),
        "this uses a run-time integer of an earlier trip, or of a loop or branch that has ended; "
        "to carry one, keep it in a local tensor that is made before the loop");
  };
  for_each_size(state.graph(), operation, [&](const Size& size) {
    if (!size.is_constant()) ir::for_each_leaf(size, check);
  });
}

void note_write(GraphState& state, ir::TensorId tensor) {
  const ir::Graph& graph = state.graph();
  Recording& recording = *state.recording;
  const auto found = recording.argument_of.find(graph.tensors[tensor].storage);
  if (found != recording.argument_of.end()) recording.arguments[found->second].is_written = true;
}

}  // namespace

void Recording::note(SourceLine where) {
  if (!find_line) line = fmt::format("{}:{}", where.file, where.number);
}

const Recording::Argument* Recording::argument_at(const ir::Graph& graph,
                                                  ir::TensorId tensor) const {
  const auto found = argument_of.find(graph.tensors[tensor].storage);
  return found == argument_of.end() ? nullptr : &arguments[found->second];
}

Recording& recording_of(GraphState& state, std::string_view what) {
  ir::require(state.recording != nullptr, "{} can be used only while its kernel is recorded", what);
  return *state.recording;
}

void require_current(const GraphState& state, ir::TensorId tensor) {
  ir::require(tensor >= state.has_expired.size() || !state.has_expired[tensor],
              "this uses a tensor of an earlier trip, or of a loop or branch that has ended. An "
              "assignment such as state = state * a only rebinds the name. To carry a value, make "
              "it with zeros or full before the loop, and write it: state[...] = state * a");
}

void adopt_appended(GraphState& state, std::size_t first_operation, std::size_t first_storage,
                    std::size_t first_condition) {
  ir::Graph& graph = *state.shared;
  if (!state.recording) {
    for (ir::Operation& operation : std::span(graph.operations).subspan(first_operation)) {
      if (operation.in_kernel) continue;
      if (operation.label.empty()) operation.label = state.label;
      for (const ir::TensorId input : operation.inputs) require_current(state, input);
    }
    return;
  }
  const Recording& recording = *state.recording;
  if (!recording.fault.empty()) ir::refuse(recording.fault);
  // A condition holds only where the kernel gets to.
  for (; graph.conditions.size() > first_condition; graph.conditions.pop_back()) {
    const ir::Condition& condition = graph.conditions.back();
    graph.operations.insert(graph.operations.begin() + static_cast<std::ptrdiff_t>(first_operation),
                            {.kind = ir::Kind::check,
                             .sizes = {Size::min(condition.at_least_zero, 0), 1},
                             .text = condition.text});
  }
  for (ir::Storage& storage : std::span(graph.storages).subspan(first_storage)) {
    ir::require(storage.role != ir::Role::input && storage.role != ir::Role::output && !storage.nz,
                "a kernel can add no input, output or NZ tensor; pass tensors as its arguments");
    if (storage.alias) {
      storage.space = graph.storages[storage.alias->root].space;
    } else if (storage.role == ir::Role::internal) {
      storage.space = ir::Space::piece;
    }
  }
  for (ir::Operation& operation : std::span(graph.operations).subspan(first_operation)) {
    if (std::exchange(operation.in_kernel, true)) continue;
    operation.on_pieces = !operation.is_control();
    operation.label = recording.label;
    operation.line = recording.current_line();
    for (const ir::TensorId input : operation.inputs) require_current(state, input);
    for (const ir::TensorId output : operation.outputs) {
      require_current(state, output);
      note_write(state, output);
    }
    require_known_variables(state, operation);
  }
}

std::uint32_t append_control(GraphState& state, ir::Operation operation) {
  Recording& recording = *state.recording;
  ir::require(!operation.opens() || recording.scopes.size() < most_user_nesting,
              "loops and branches nest more than {} deep", most_user_nesting - 1);
  const ir::Graph& before = state.graph();
  const Recording::Scope scope{
      before.operations.size(), static_cast<ir::TensorId>(before.tensors.size()),
      static_cast<ir::StorageId>(before.storages.size()), before.variables};
  if (operation.variables() > 0) operation.variable = scope.variable;
  state.edit([&](ir::Graph& graph) { graph.operations.push_back(operation); });
  recording.is_in_scope.resize(scope.variable);
  recording.is_in_scope.resize(state.shared->variables += operation.variables(), true);
  if (operation.opens()) recording.scopes.push_back(scope);
  return scope.variable;
}

std::optional<std::uint32_t> find_element(const GraphState& state, ir::TensorId place) {
  constexpr std::size_t reach = 256;
  const ir::Graph& graph = state.graph();
  const auto is_written = [&](ir::TensorId output) {
    return graph.root_of(output) == graph.root_of(place);
  };
  const std::span body = std::span(graph.operations).subspan(state.recording->scopes.back().body);
  for (std::size_t back = 1; back <= std::min(reach, body.size()); ++back) {
    const ir::Operation& earlier = body[body.size() - back];
    if (earlier.kind == ir::Kind::end || std::ranges::any_of(earlier.outputs, is_written)) break;
    if (earlier.kind == ir::Kind::element && is_same_place(graph, earlier.inputs[0], place))
      return earlier.variable;
  }
  return std::nullopt;
}

void expire_scope(GraphState& state) {
  const Recording::Scope& scope = state.recording->scopes.back();
  state.has_expired.resize(scope.tensor);
  state.has_expired.resize(state.graph().tensors.size(), true);
  // Numbers serve all of the graph.
  for (const auto& [key, number] : state.numbers) state.has_expired[number] = false;
}

void close_scope(GraphState& state) {
  state.edit([](ir::Graph& graph) { graph.operations.push_back({.kind = ir::Kind::end}); });
  expire_scope(state);
  state.recording->is_in_scope.resize(state.recording->scopes.back().variable);
  state.recording->scopes.pop_back();
}

void record_kernel(const std::shared_ptr<GraphState>& state, const std::string& line,
                   const std::function<void(KernelBuilder&)>& body) {
  KernelBuilder builder = Access::kernel_builder(state);
  if (state->recording) return body(builder);
  const std::size_t first = state->graph().operations.size();
  const ir::TileWishes wishes = state->wishes;
  const auto recording = state->recording = std::make_shared<Recording>(Recording{.line = line});
  const auto end = [&] {
    state->recording.reset();
    state->wishes = wishes;
  };
  append_control(*state, {.kind = ir::Kind::kernel});
  try {
    body(builder);
    if (recording->scopes.size() > 1) {
      ir::refuse(unfinished_scope(state->graph().operations[recording->scopes.back().operation]));
    }
    close_scope(*state);
  } catch (...) {
    recording->scopes.resize(1);
    expire_scope(*state);
    end();
    state->own_graph().operations.resize(first);
    try {
      throw;
    } catch (const Error& error) {
      if (recording->find_line || error.what() == recording->fault) throw;
      throw Error(error.kind(), fmt::format("at or after {}: {}", recording->line, error.what()));
    }
  }
  end();
  remove_unused_work(state->own_graph(), first);
}

std::string unfinished_scope(const ir::Operation& scope) {
  return fmt::format(
      "{}: the body of this {} was left early. A break or a return would act while the kernel is "
      "recorded, and not when it runs; give the loop a run-time bound, or use plait.when",
      scope.line, scope.kind == ir::Kind::when ? "branch" : "loop");
}

}  // namespace plait::detail
