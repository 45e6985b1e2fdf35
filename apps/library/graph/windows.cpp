// Reading and writing through square brackets.

#include <numeric>

#include "apps/library/graph/selection.hpp"
#include "apps/library/graph/stores.hpp"
#include "apps/library/kernel/recording.hpp"
#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/require.hpp"

namespace plait {
namespace {

using detail::Access;
using detail::build_in;
using detail::GraphState;
using detail::Selection;
using Picks = std::vector<Selection::Pick>;

ir::Form form_of_tensor(const Tensor& tensor) {
  return Access::graph_of(tensor)->graph().form_of(Access::index_of(tensor));
}

/// A new tensor that nothing has written yet.
Tensor blank_tensor(const std::shared_ptr<GraphState>& state, ir::Form form) {
  return build_in(state, [&](GraphState& own) { return own.shared->add_tensor(form.simplify()); });
}

/// That of the indices, broadcast together.
ir::Form form_of_picks(const Picks& picks) {
  ir::Form all;
  for (const auto& [axis, indices] : picks) all.shape = ir::broadcast(all.shape, indices.sizes());
  all.spell_out();
  for (const auto& pick : picks) {
    const ir::Form own = form_of_tensor(pick.indices);
    for (std::size_t axis = 0, to = all.shape.size() - own.shape.size(); axis < own.shape.size();
         ++axis, ++to) {
      if (own.shape[axis] == all.shape[to])
        all.valid[to] = Size::min(all.valid[to], own.extent(axis));
    }
  }
  return all;
}

/// That of the window, with the indices' axes in place of the picked ones.
ir::Form picked_form(const Tensor& window, const Picks& picks) {
  ir::Form form = form_of_tensor(window).spell_out();
  const ir::Form indices = form_of_picks(picks);
  for (const auto part : {&ir::Form::shape, &ir::Form::valid}) {
    Sizes& sizes = form.*part;
    const auto place_of = [&](std::size_t pick) {
      return sizes.begin() + static_cast<std::ptrdiff_t>(picks[pick].axis);
    };
    for (std::size_t pick = picks.size(); pick-- > 0;) sizes.erase(place_of(pick));
    sizes.insert(place_of(0), (indices.*part).begin(), (indices.*part).end());
  }
  ir::check_shape(form.shape);
  return form;
}

void add_whole_axes(Indices& indices, std::size_t up_to) {
  while (indices.entries.size() < up_to) indices.entries.emplace_back(std::in_place_type<Slice>);
}

/// The part of the window that the indices at this position pick.
Indices picked_at(const Picks& picks, const Sizes& position, SourceLine line) {
  Indices part({}, line);
  for (const auto& [axis, indices] : picks) {
    Indices own({}, line);
    const Sizes shape = indices.sizes();
    for (std::size_t i = 0; i < shape.size(); ++i)
      own.entries.emplace_back(shape[i] == 1 ? 0 : position[position.size() - shape.size() + i]);
    add_whole_axes(part, axis);
    part.entries.emplace_back(indices[own].integer());
  }
  return part;
}

/// Records loops over the indices, around `visit(picked part, its place in the result)`.
void for_each_pick(const Tensor& window, const Picks& picks, SourceLine line,
                   const std::function<void(const Indices&, const Indices&)>& visit) {
  const ir::Form form = form_of_picks(picks);
  const std::string where = fmt::format("{}:{}", line.file, line.number);
  record_kernel(Access::graph_of(window), where, [&](KernelBuilder& kernel) {
    Sizes position;
    const std::function<void()> descend = [&] {
      if (position.size() == form.shape.size()) {
        Indices place({}, line);
        add_whole_axes(place, picks[0].axis);
        place.entries.insert(place.entries.end(), position.begin(), position.end());
        place.entries.emplace_back(std::in_place_type<Ellipsis>);
        return visit(picked_at(picks, position, line), place);
      }
      for (const Size& step : kernel.loop(form.count(position.size()), line)) {
        position.push_back(step);
        descend();
        position.pop_back();
      }
    };
    descend();
  });
}

Tensor pick(const Tensor& window, const Picks& picks, SourceLine line) {
  const std::shared_ptr<GraphState>& state = Access::graph_of(window);
  const ir::Form form = form_of_tensor(window);
  // In a kernel, a table with more axes might first be copied whole.
  if (picks.back().axis == 0 && form.valid.empty() && (!state->recording || form.shape.size() <= 2))
    return window.gather(picks[0].indices);
  const Tensor result = blank_tensor(state, picked_form(window, picks));
  for_each_pick(window, picks, line, [&](const Indices& part, const Indices& place) {
    result.set(place, window[part]);
  });
  return result;
}

Tensor reverse(const Tensor& window, std::size_t axis, std::int64_t step, SourceLine line) {
  const ir::Form form = form_of_tensor(window);
  const Size count = form.count(axis);
  ir::Form steps{
      DataType::int64, {ir::count_steps(form.shape[axis], -step)}, {ir::count_steps(count, -step)}};
  const Tensor indices = build_in(Access::graph_of(window), [&](GraphState& state) {
    return state.emit({.kind = ir::Kind::iota, .sizes = {count - 1, step}}, steps.simplify());
  });
  return pick(window, {{axis, indices}}, line);
}

/// The value as a tensor of this shape, perhaps of another type. Nothing is copied for that.
ir::TensorId spread_over(GraphState& state, const Tensor& given, const ir::Form& over) {
  const ir::TensorId value = index_in(state, given);
  const ir::Graph& graph = state.graph();
  ir::Form form = graph.form_of(value).spell_out();
  const Sizes shape = form.shape;
  if (shape == over.shape) return value;
  ir::Alias layout = layout_of(graph, value);
  while (form.shape.size() > over.shape.size() && form.shape[0] == 1) {
    if (form.shape.size() > 1 && !form.is_full(0)) form.valid[1] = form.count(1) * form.count(0);
    for (Sizes* sizes : {&form.shape, &form.valid, &layout.strides}) sizes->erase(sizes->begin());
  }
  const std::size_t rank = over.shape.size();
  form = {form.type, ir::padded(form.shape, rank), ir::padded(form.valid, rank)};
  layout.strides = ir::padded(layout.strides, rank, 0);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (form.shape[axis] != 1 || over.shape[axis] == 1) continue;
    form.valid[axis] = form.count(axis) * over.shape[axis];
    form.shape[axis] = over.shape[axis];
    layout.strides[axis] = 0;
  }
  if (form.shape != over.shape)
    ir::refuse(fmt::format("a value of {} cannot be written to a window of {}", ir::describe(shape),
                           ir::describe(over.shape)));
  return state.add_window(value, form.simplify(), layout);
}

bool is_in_parallel_loop(const GraphState& state) {
  return std::ranges::any_of(state.recording->scopes, [&](const auto& scope) {
    return state.graph().operations[scope.operation].kind == ir::Kind::parallel;
  });
}

Tensor::OrNumber as_truths(const Tensor::OrNumber& value, Graph graph) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) return tensor->not_equal(0);
  return graph.full(DataType::fp64, {}, value).not_equal(0);
}

void store(const Tensor& window, Tensor::OrNumber value, bool adds_atomically) {
  GraphState& state = *Access::graph_of(window);
  const ir::TensorId to = Access::index_of(window);
  const ir::Form form = form_of_tensor(window);
  const Sizes strides = layout_of(state.graph(), to).strides;
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    ir::require(strides[axis] != 0 || ir::at_least(1, form.shape[axis]) ||
                    ir::volume_of(state.graph().storages[state.graph().root_of(to)].shape) == 0,
                "an expanded tensor repeats its elements, so it cannot be written");
  }
  const auto* argument =
      state.recording ? state.recording->argument_at(state.graph(), to) : nullptr;
  if (argument != nullptr && argument->is_bool) {
    ir::require(!adds_atomically, "atomic_add takes numbers, but \"{}\" is bool", argument->name);
    value = as_truths(value, window.graph());
  }
  if (const auto* tensor = std::get_if<Tensor>(&value);
      adds_atomically && tensor != nullptr && tensor->type() != form.type)
    value = tensor->cast(form.type);
  ir::Graph& graph = *state.shared;
  const ir::TensorId from = spread_over(state, Access::operand(window, value), form);
  if (!adds_atomically && is_same_place(graph, from, to)) return;
  const Sizes origin(form.shape.size());
  const ir::TensorId part = graph.add_window(to, {origin, form.shape, graph.tensors[from].valid});
  ir::Operation write{.inputs = {from}, .outputs = {part}, .wishes = state.wishes};
  if (adds_atomically && is_in_parallel_loop(state)) {
    write.kind = ir::Kind::assemble;
    write.offset = origin;
    write.atomic = true;
  } else if (adds_atomically) {
    write.function = Elementwise::add;
    write.inputs = {part, from};
  }
  graph.operations.push_back(std::move(write));
}

}  // namespace

void detail::store_at(const Tensor& tensor, const Indices& indices, const Tensor::OrNumber& value,
                      bool adds_atomically) {
  const std::shared_ptr<GraphState>& state = Access::graph_of(tensor);
  require_writable(*state, Access::index_of(tensor), "an assignment");
  ir::require(!adds_atomically ||
                  !state->indexed_copies.contains(state->graph().root_of(Access::index_of(tensor))),
              "atomic_add would add to the copy that a tensor of indices has picked; give all "
              "indices at once, as in y[rows, 0:2]");
  state->edit([&](ir::Graph& /*graph*/) {
    const Selection selection = select(*state, Access::index_of(tensor), indices);
    ir::require(selection.reversed.empty(),
                "a slice with a negative step cannot be written; reverse the value instead");
    const Tensor window = Access::tensor(state, selection.window);
    if (selection.picks.empty()) return store(window, value, adds_atomically);
    // A copy, since the value may be a window on what is written.
    const auto* given = std::get_if<Tensor>(&value);
    const Tensor rows = Access::tensor(
        state,
        spread_over(*state,
                    given != nullptr ? given->cast(given->type()) : Access::operand(window, value),
                    picked_form(window, selection.picks)));
    for_each_pick(window, selection.picks, indices.line,
                  [&](const Indices& part, const Indices& place) {
                    store_at(window, part, rows[place], adds_atomically);
                  });
  });
}

Window Tensor::operator[](const Indices& indices) const {
  const Tensor result = graph_->edit([&](ir::Graph& graph) {
    const Selection selection = select(*graph_, index_, indices);
    const ir::Form form = graph.form_of(selection.window);
    Tensor part(graph_, selection.window);
    for (const auto& [axis, step] : selection.reversed)
      part = reverse(part, axis, step, indices.line);
    if (!selection.picks.empty()) part = pick(part, selection.picks, indices.line);
    if (part.index_ != selection.window) {
      graph_->indexed_copies[graph.root_of(part.index_)] = selection.picks.empty();
      return part;
    }
    if (!graph_->recording) {
      const ir::Operation copy{
          .kind = ir::Kind::view, .inputs = {part.index_}, .offset = Sizes(form.shape.size())};
      return Tensor(graph_, graph_->emit(copy, form));
    }
    // As in NumPy, one element is a value, and no view.
    const bool is_element =
        form.shape.empty() && std::ranges::all_of(indices.entries, [](const Index& entry) {
          return std::holds_alternative<Size>(entry);
        });
    return is_element ? part.cast(form.type) : part;
  });
  return {result, *this, indices};
}

void Tensor::set(const Indices& indices, const OrNumber& value) const {
  detail::store_at(*this, indices, value);
}

Window& Window::operator=(const OrNumber& value) {
  source_.set(indices_, value);
  return *this;
}

Tensor::OrNumber Tensor::like_this(const OrNumber& value) const {
  const auto* tensor = std::get_if<Tensor>(&value);
  return tensor != nullptr && tensor->type() != type() ? tensor->cast(type()) : value;
}

Tensor Tensor::padded(const OrNumber& value) const {
  return graph_->edit([&](ir::Graph& /*graph*/) {
    const Tensor whole = graph().full(type(), sizes(), value);
    store(whole, *this, false);
    return whole;
  });
}

Size Tensor::integer() const {
  recording_of(*graph_, "a run-time integer");
  ir::Operation element{.kind = ir::Kind::element, .inputs = {index_}};
  infer_outputs(graph_->graph(), element, {});
  // It needs no copy of an element that it has just taken.
  const ir::Operation& last = graph_->graph().operations.back();
  if (last.kind == ir::Kind::map && last.function == Elementwise::cast &&
      last.outputs == element.inputs && graph_->graph().type_of(last.inputs[0]) == type())
    element.inputs = last.inputs;
  require_current(*graph_, index_);
  const std::optional<std::uint32_t> known = find_element(*graph_, element.inputs[0]);
  return ir::element_numbered(known ? *known : append_control(*graph_, element));
}

Tensor Graph::zeros(DataType type, const Sizes& shape) {
  return build_in(state_, [&](GraphState& state) {
    return state.emit({.kind = ir::Kind::zero}, bounded_form(state, type, shape));
  });
}

Tensor Graph::full(DataType type, const Sizes& shape, const Tensor::OrNumber& value) {
  return state_->edit([&](ir::Graph& /*graph*/) {
    const auto* tensor = std::get_if<Tensor>(&value);
    const bool has_margin = tensor != nullptr && !form_of_tensor(*tensor).valid.empty();
    const Tensor whole =
        has_margin ? zeros(type, shape) : blank_tensor(state_, bounded_form(*state_, type, shape));
    store(whole, value, false);
    return whole;
  });
}

}  // namespace plait
