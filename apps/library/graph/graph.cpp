// A graph's ports and constants, and what can be asked of it.

#include "plait/graph.hpp"

#include <fmt/format.h>

#include "apps/library/graph/graph_state.hpp"
#include "apps/library/graph/selection.hpp"
#include "apps/library/runtime_core.hpp"
#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/check.hpp"
#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/ports.hpp"
#include "interfaces/graph/printing.hpp"
#include "interfaces/graph/require.hpp"
#include "platform/devices/reference/interpreter.hpp"

namespace plait {
namespace {

using detail::build_in;
using detail::GraphState;
using ir::Kind;
using ir::refuse;
using ir::Role;

void check_type(DataType type) {
  if (static_cast<std::size_t>(type) >= type_names.size()) refuse("there is no such type");
}

void name_port(ir::Graph& graph, ir::TensorId tensor, Role role, const std::string& name) {
  if (name.empty()) refuse("an input or output needs a name");
  if (std::ranges::count(graph.storages, name, &ir::Storage::name) > 0)
    refuse(fmt::format("there is an input or output \"{}\" already", name));
  graph.storage_of(tensor).role = role;
  graph.storage_of(tensor).name = name;
}

/// With all windows on it.
void move_contents(ir::Graph& graph, ir::StorageId from, ir::StorageId to) {
  for (ir::Tensor& tensor : graph.tensors) {
    if (tensor.storage == from) tensor.storage = to;
  }
  for (ir::Storage& storage : graph.storages) {
    if (storage.alias && storage.alias->root == from) storage.alias->root = to;
  }
}

void check_tile(const Shape& tile) {
  ir::check_shape(tile);
  if (std::ranges::count(tile, 0) > 0)
    refuse(fmt::format("the tile {} has no elements", ir::describe(tile)));
}

}  // namespace

std::shared_ptr<const ir::Graph> detail::with_shapes(const GraphState& state) {
  if (std::ranges::none_of(state.graph().storages, &ir::Storage::unknown) &&
      state.graph().largest_batch() == 0)
    return state.shared;
  const auto copy = std::make_shared<ir::Graph>(state.graph());
  infer_all(*copy);
  check(*copy);
  return copy;
}

std::int64_t detail::axis_of(int axis, const Sizes& shape) {
  if (axis < -std::ssize(shape) || axis >= std::ssize(shape))
    refuse(fmt::format("the shape {} has no axis {}", ir::describe(shape), axis));
  return axis < 0 ? axis + std::ssize(shape) : axis;
}

Graph detail::make_graph(std::shared_ptr<ir::Graph> graph) {
  return Access::graph(std::make_shared<GraphState>(GraphState{std::move(graph)}));
}

Graph::Graph() : state_(std::make_shared<GraphState>()) {}

Graph::Graph(const Runtime& runtime) : Graph() { use_operators_of(runtime); }

void Graph::use_operators_of(const Runtime& runtime) {
  state_->operators = detail::Access::core(runtime)->registry().all_operators();
}

Graph Graph::snapshot() const {
  return detail::Access::graph(std::make_shared<GraphState>(
      GraphState{.shared = state_->shared, .operators = state_->operators}));
}

Tensor Graph::input(const std::string& name, DataType type, const Sizes& shape,
                    InputOptions options) {
  check_type(type);
  ir::check_shape(shape);
  if (options.nz && (shape.size() < 2 || options.batched))
    refuse(fmt::format("the NZ input \"{}\" must be a matrix, and not batched", name));
  const std::int64_t batch = options.batched ? state_->graph().largest_batch() : 0;
  if (options.batched && (shape.empty() || !shape[0].is_constant() || ir::volume_of(shape) == 0 ||
                          (batch != 0 && shape[0] != batch))) {
    refuse(
        fmt::format("the batched input \"{}\" has the shape {}, but needs elements, and first the "
                    "same largest batch as the others",
                    name, ir::describe(shape)));
  }
  return build_in(state_, [&](GraphState& state) {
    ir::Graph& graph = *state.shared;
    ir::Form form{type, shape};
    if (options.batched) form.spell_out().valid[0] = ir::batch_name;
    const ir::TensorId tensor = graph.add_tensor(form);
    name_port(graph, tensor, Role::input, name);
    graph.storage_of(tensor).nz = options.nz;
    if (options.batched) graph.storage_of(tensor).rows = form.valid[0];
    return tensor;
  });
}

Tensor Graph::state(const std::string& name, DataType type, const Sizes& shape) {
  check_type(type);
  ir::check_shape(shape);
  return build_in(state_, [&](GraphState& state) {
    const ir::TensorId tensor = state.shared->add_tensor({type, shape});
    name_port(*state.shared, tensor, Role::output, name);
    state.shared->storage_of(tensor).is_state = true;
    return tensor;
  });
}

Tensor Graph::arange(DataType type, const Size& count, const Size& start, const Size& step) {
  return build_in(state_, [&](GraphState& state) {
    return state.emit({.kind = Kind::iota, .sizes = {start, step}},
                      bounded_form(state, type, {count}));
  });
}

void Graph::require(const Size& at_least_zero, const std::string& text) {
  if (state_->recording) refuse("a kernel can require nothing; do so in the graph that calls it");
  state_->edit([&](ir::Graph& graph) { graph.conditions.push_back({at_least_zero, text}); });
}

Tensor Graph::constant(ConstBuffer values, const Shape& shape) {
  check_type(values.type);
  ir::check_shape(shape);
  if (std::cmp_not_equal(values.count, ir::volume_of(shape)) ||
      (values.count > 0 && values.data == nullptr))
    refuse(fmt::format("a constant of {} needs {} values, but got {}", ir::describe(shape),
                       ir::volume_of(shape), values.count));
  const auto* bytes = static_cast<const std::byte*>(values.data);
  return build_in(state_, [&](GraphState& state) {
    return state.shared->add_shared_constant({values.type, shape},
                                             ir::copy_constant({bytes, bytes_of(values)}));
  });
}

// Outputs are in the order of their storages, so each gets a new one.
void Graph::output(const std::string& name, const Tensor& tensor) {
  state_->edit([&](ir::Graph& graph) {
    const ir::TensorId value = index_in(*state_, tensor);
    const ir::Form form = graph.form_of(value);
    if (state_->recording) refuse("a kernel can add no output; write to one of its arguments");
    require_current(*state_, value);
    for (std::size_t axis = 1; axis < form.shape.size(); ++axis) {
      if (!form.is_full(axis))
        refuse(fmt::format("the output \"{}\" is batched on axis {}, but only its first may be",
                           name, axis));
    }
    const bool is_fresh = graph.storage_of(value).role == Role::internal;
    if (graph.storage_of(value).nz && !is_fresh)
      refuse(fmt::format("the output \"{}\" would be a copy of an NZ tensor", name));
    const ir::TensorId port = graph.add_tensor(form);
    name_port(graph, port, Role::output, name);
    graph.storage_of(port).nz = graph.storage_of(value).nz;
    if (!form.valid.empty()) graph.storage_of(port).rows = form.valid[0];
    if (is_fresh) {
      move_contents(graph, graph.tensors[value].storage, graph.tensors[port].storage);
    } else {
      graph.operations.push_back({.inputs = {value}, .outputs = {port}, .wishes = state_->wishes});
    }
  });
}

void Graph::atomic_add(const std::string& name, const Sizes& shape, const Tensor& value,
                       const Sizes& offset) {
  ir::check_shape(shape);
  state_->edit([&](ir::Graph& graph) {
    // A value of its own, since all that wrote the given one would be summed.
    const ir::TensorId addend =
        state_->emit({.inputs = {index_in(*state_, value)}}, ir::Form{value.type()});
    const auto earlier =
        std::ranges::find_if(graph.operations, [&](const ir::Operation& operation) {
          return operation.kind == Kind::atomic_rmw &&
                 graph.storage_of(operation.output()).name == name;
        });
    const ir::Form form{value.type(), shape};
    const bool is_new = earlier == graph.operations.end();
    const ir::TensorId target = is_new ? graph.add_tensor(form) : earlier->output();
    if (is_new) name_port(graph, target, Role::output, name);
    if (graph.form_of(target) != form)
      refuse(fmt::format("atomic_add: the output \"{}\" has another type or shape already", name));
    const ir::Operation add{.kind = Kind::atomic_rmw,
                            .inputs = {addend},
                            .outputs = {target},
                            .function = Elementwise::add,
                            .offset = offset};
    infer(graph, add, form);
    graph.operations.push_back(add);
  });
}

Tensor Graph::concat(const std::vector<Tensor>& parts, int axis) {
  if (parts.empty()) refuse("concat: it needs at least one part");
  index_in(*state_, parts[0]);
  return parts[0].call("concat", {parts.begin() + 1, parts.end()},
                       {{"axis", detail::axis_of(axis, parts[0].sizes())}})[0];
}

Tensor Graph::assemble(const Sizes& shape, const std::vector<Tensor>& parts,
                       const std::vector<Sizes>& offsets) {
  if (parts.empty() || parts.size() != offsets.size())
    refuse("assemble: it needs at least one part, and an offset for each");
  ir::check_shape(shape);
  return build_in(state_, [&](GraphState& state) {
    ir::Graph& graph = *state.shared;
    const ir::Form form{parts[0].type(), shape};
    const ir::TensorId whole = graph.add_tensor(form);
    std::vector<ir::Operation> assembles;
    std::vector<ir::Box> boxes;
    Size covered;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const ir::TensorId part = index_in(state, parts[i]);
      if (graph.type_of(part) != form.type)
        refuse("assemble: the parts have different types; cast them");
      infer(graph,
            assembles.emplace_back(ir::Operation{.kind = Kind::assemble,
                                                 .inputs = {part},
                                                 .outputs = {whole},
                                                 .offset = offsets[i],
                                                 .wishes = state.wishes}),
            form);
      boxes.push_back(box_written(graph, assembles.back()));
      if (graph.tensors[part].valid.empty()) covered = covered + ir::volume_of(boxes.back().shape);
    }
    if (covered != ir::volume_of(shape) || !are_apart(boxes))
      graph.operations.push_back({.kind = Kind::zero, .outputs = {whole}});
    graph.operations.insert(graph.operations.end(), assembles.begin(), assembles.end());
    return whole;
  });
}

void Graph::set_cube_tile(const Shape& tile) {
  check_tile(tile);
  if (!tile.empty() && tile.size() != 3)
    refuse(fmt::format("a cube tile is m, k and n, not {}", ir::describe(tile)));
  state_->wishes.cube = tile;
}

void Graph::set_vector_tile(const Shape& tile) {
  check_tile(tile);
  state_->wishes.vector = tile;
}

void Graph::set_split_k(std::optional<bool> split) { state_->wishes.split_k = split; }

void Graph::name_work(std::string label) { state_->label = std::move(label); }

std::vector<Port> Graph::inputs(std::optional<std::int64_t> batch) const {
  return Ports(*with_shapes(*state_)).describe(Role::input, batch);
}
std::vector<Port> Graph::outputs(std::optional<std::int64_t> batch) const {
  return Ports(*with_shapes(*state_)).describe(Role::output, batch);
}

void find_sizes(std::span<const Port> ports, std::span<const Shape> shapes,
                std::vector<SizeValue>& values) {
  for (std::size_t before = SIZE_MAX; std::exchange(before, values.size()) != values.size();) {
    for (std::size_t i = 0; i < std::min(ports.size(), shapes.size()); ++i) {
      for (std::size_t axis = 0; axis < std::min(ports[i].sizes.size(), shapes[i].size()); ++axis)
        solve(ports[i].sizes[axis], shapes[i][axis], values);
    }
  }
}

std::vector<std::string> Graph::size_names() const { return with_shapes(*state_)->size_names(); }

std::vector<OperatorInfo> Graph::operators() const {
  std::vector<OperatorInfo> all;
  for (const auto& one : state_->operators) {
    OperatorInfo& info = all.emplace_back(
        OperatorInfo{one->name, "", one->repeats ? 0 : one->inputs.size(), one->inputs});
    std::vector<std::string> signature = one->inputs;
    for (const Operator::Parameter& attribute : one->attributes) {
      info.parameters.push_back(attribute.name);
      signature.push_back(attribute.usual ? fmt::format("{}={}", attribute.name,
                                                        ir::describe_attribute(*attribute.usual))
                                          : attribute.name);
    }
    info.help = fmt::format("{}({})\n\n{}", one->name, fmt::join(signature, ", "), one->help);
  }
  return all;
}

std::string Graph::text() const { return to_text(state_->graph()); }
std::string Graph::graphviz() const { return to_graphviz(state_->graph()); }

void Graph::interpret(std::span<const ConstBuffer> inputs, std::span<const Buffer> outputs,
                      std::span<const SizeValue> sizes) const {
  const std::shared_ptr<const ir::Graph> graph = with_shapes(*state_);
  check_complete(*graph);
  const auto is_elsewhere = [](ConstBuffer buffer) { return buffer.device != DeviceId::cpu; };
  if (std::ranges::any_of(inputs, is_elsewhere) || std::ranges::any_of(outputs, is_elsewhere))
    refuse("interpret takes buffers of the host; compile the graph for their device");
  const Ports ports(*graph);
  Ports::Findings found;
  ports.check(inputs, outputs, sizes, found);
  try {
    ir::interpret(*graph, found.sizes, inputs, outputs);
  } catch (const std::bad_alloc&) {
    throw Error(ErrorKind::system, "there is not enough memory to interpret this graph");
  }
}

}  // namespace plait
