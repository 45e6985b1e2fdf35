#include "interfaces/graph/inference.hpp"

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/along_axis.hpp"
#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/expert_nodes.hpp"
#include "interfaces/graph/operator.hpp"
#include "interfaces/graph/require.hpp"

namespace plait::ir {
namespace {

using Forms = std::vector<Form>;
using plait::name_of;

Form spelt_out(Form form) { return form.spell_out(); }

/// One row of a batched axis is missing from small batches, so it can only be repeated along an
/// axis that is empty then too.
void check_repeated(const Form& form, const Form& result) {
  for (std::size_t axis = 0; axis < form.valid.size(); ++axis) {
    const std::size_t to = axis + result.shape.size() - form.shape.size();
    const Size& rows = form.valid[axis];
    if (form.shape[axis] == result.shape[to] || rows.is_constant() || at_least(rows, 1)) continue;
    const auto at = [](const Size& size, std::int64_t batch) {
      return evaluate(size, [batch](const Atom& /*any*/) { return batch; });
    };
    const std::int64_t last_empty = divide_down(-at(rows, 0), at(rows, 1) - at(rows, 0));
    require(at(result.valid[to], last_empty) <= 0, "it repeats a row that a smaller batch lacks");
  }
}

/// Tiles may be cut short in several ways at once. What is valid in all of them counts.
Form common_form(std::span<const Form> forms, bool are_tiles) {
  Form result{forms.back().type};
  for (const Form& form : forms) result.shape = broadcast(result.shape, form.shape);
  result.spell_out();
  for (const Form& form : forms) {
    for (std::size_t axis = 0; axis < form.valid.size(); ++axis) {
      const std::size_t to = axis + result.shape.size() - form.shape.size();
      const bool repeats = form.shape[axis] != result.shape[to];
      if (form.is_full(axis) || (repeats && !are_tiles)) continue;
      // An element that is not valid is not so wherever it is repeated.
      const Size own = repeats ? form.count(axis) * result.shape[to] : form.valid[axis];
      Size& valid = result.valid[to];
      valid = are_tiles && !result.is_full(to) ? Size::min(valid, own)
                                               : meet(valid, own, result.shape[to]);
    }
  }
  for (const Form& form : are_tiles ? forms.first(0) : forms) check_repeated(form, result);
  return result;
}

Form of_map(const Operation& map, const Forms& inputs) {
  const bool selects = map.function == Elementwise::where;
  require(!selects || inputs[0].type == DataType::uint8, "the condition is {}, not uint8",
          name_of(inputs[0].type));
  require_one_type(std::span(inputs).subspan(selects ? 1 : 0));
  if (traits_of(map.function).floats_only) require_floats(inputs[0]);
  require(traits_of(map.function).takes(inputs[0].type), "it takes integers, not {}",
          name_of(inputs[0].type));
  Form result = common_form(inputs, map.is_ragged());
  if (compares(map.function)) result.type = DataType::uint8;
  return result;
}

void check_axes(const Shape& axes, const Form& of) {
  for (const std::int64_t axis : axes) {
    if (axis < 0 || axis >= std::ssize(of.shape))
      refuse(fmt::format("the shape {} has no axis {}", describe(of.shape), axis));
    require(std::ranges::count(axes, axis) == 1, "it names axis {} twice", axis);
  }
}

Form transposed(Form form, bool swaps) {
  require(form.shape.size() >= 2, "it takes matrices, not the shape {}", describe(form.shape));
  form = spelt_out(form);
  if (swaps) {
    std::swap(form.shape.end()[-2], form.shape.back());
    std::swap(form.valid.end()[-2], form.valid.back());
  }
  return form;
}

Form of_matmul(const Operation& operation, const Forms& inputs,
               const std::optional<Form>& declared) {
  using enum DataType;
  const DataType type = inputs[0].type;
  // A tile of 16-bit floats on the right may be widened as it is read.
  if (!operation.multiplies() || type != fp32 || !is_half(inputs[1].type)) require_one_type(inputs);
  require(has_matmul(type), "it takes fp32, fp16, bf16, int8, int16 and int32, not {}",
          name_of(type));
  std::array sides{transposed(inputs[0], operation.transposed[0]),
                   transposed(inputs[1], operation.transposed[1])};
  auto& [left, right] = sides;
  require(left.shape.back() == right.shape.end()[-2], "the inner extents of {} and {} differ",
          describe(left.shape), describe(right.shape));
  if (!operation.is_ragged()) meet(left.valid.back(), right.valid.end()[-2], left.shape.back());
  left.shape.back() = right.shape.end()[-2] = 1;
  left.valid.back() = right.valid.end()[-2] = 1;
  Form result = common_form(sides, operation.is_ragged());
  result.type = declared ? declared->type : is_float(type) ? type : int32;
  require(operation.kind == Kind::matmul || is_float(result.type) == is_float(type),
          "its sums cannot be {}", name_of(result.type));
  return result;
}

/// A batched axis stays where its elements still come in whole steps of one axis.
Form of_reshape(const Form& input, const Sizes& shape) {
  // With quotients in it, the difference may be 0 for the sizes that runs bring.
  const Size surplus = volume_of(shape) - volume_of(input.shape);
  if (surplus != 0 && (is_polynomial(surplus) || !input.valid.empty()))
    refuse(
        fmt::format("{} does not have the elements of {}", describe(shape), describe(input.shape)));
  Form result = spelt_out({input.type, shape});
  for (std::size_t from = 0; from < input.valid.size() && volume_of(shape) != 0; ++from) {
    if (input.is_full(from)) continue;
    const Size before = volume_of(std::span(input.shape).first(from));
    const Size elements = input.valid[from] * volume_of(std::span(input.shape).subspan(from + 1));
    std::optional<Size> valid;
    for (std::size_t to = 0; to < shape.size() && !valid; ++to) {
      if (volume_of(std::span(shape).first(to)) != before || !result.is_full(to)) continue;
      valid = exact_quotient(elements, volume_of(std::span(shape).subspan(to + 1)));
      if (valid) result.valid[to] = *valid;
    }
    require(valid.has_value(),
            "{} would mix the ragged or batched axis {} of {} with others; a window can be padded "
            "first",
            describe(shape), from, describe(input.shape));
  }
  return result;
}

Form of_expand(const Form& input, const Sizes& shape, bool is_tile) {
  Form result = common_form(std::array{Form{input.type, shape}, input}, is_tile);
  require(result.shape == shape, "{} does not broadcast to {}", describe(input.shape),
          describe(shape));
  return result;
}

Form of_transpose(const Shape& order, const Form& input) {
  check_axes(order, input);
  require(order.size() == input.shape.size(), "the order has {} axes, but the shape is {}",
          order.size(), describe(input.shape));
  Form result{input.type};
  for (const std::int64_t axis : order) {
    result.shape.push_back(input.shape[axis]);
    result.valid.push_back(input.extent(axis));
  }
  return result;
}

Form of_gather(const Form& table, const Form& indices) {
  require_indices(indices);
  require(table.shape.size() == 2, "it takes rows from a matrix");
  Form result = spelt_out(indices);
  result.type = table.type;
  result.shape.push_back(table.shape[1]);
  result.valid.push_back(table.extent(1));
  return result;
}

/// What names and indices hide is checked when the graph runs.
Box window(const Operation& operation, const Form& part, const Sizes& whole) {
  Box box{operation.offset.value_or(Sizes(part.shape.size())), part.shape};
  if (part.shape.size() != whole.size() || box.offset.size() != whole.size() ||
      is_surely_outside({box.offset, box.shape, operation.is_ragged() ? part.valid : Sizes()},
                        whole)) {
    refuse(fmt::format("a window of {} at offset ({}) does not lie within {}", describe(part.shape),
                       fmt::join(box.offset, ", "), describe(whole)));
  }
  return box;
}

std::size_t inputs_wanted(const Operation& operation) {
  using enum Kind;
  const Kind kind = operation.kind;
  const std::size_t any = std::max<std::size_t>(operation.inputs.size(), 1);
  if (kind == map) return traits_of(operation.function).inputs;
  if (kind == call)
    return operation.call->callee->repeats ? any : operation.call->callee->inputs.size();
  if (kind == collective) {
    const CollectiveNode& node = *operation.collective;
    if (node.kind == CollectiveNode::Kind::combine && any == 3) return 3;
    return node.is_for_experts() ? 2 : node.kind == CollectiveNode::Kind::receive ? 0 : 1;
  }
  if (kind == scatter_along) return 3;
  if (kind == matmul || kind == gather || kind == gather_along || operation.multiplies()) return 2;
  if (kind == zero || kind == iota || kind == end || kind == check || operation.opens()) return 0;
  return kind == reduce_acc ? any : 1;
}

bool has_fitting_sizes(const Operation& operation) {
  using enum Kind;
  const Kind kind = operation.kind;
  const std::size_t count = operation.sizes.size();
  if (kind == kernel || kind == parallel) return count <= most_axes + 1;
  if (kind == top_indices || kind == scatter_along) return count == 1;
  if (kind == multiply_add) return count <= 1;
  if (kind == collective && operation.collective->kind == CollectiveNode::Kind::dispatch)
    return count == 1;
  return count == (kind == iota || kind == check ? 2 : kind == loop || kind == when ? 1 : 0);
}

void check_attributes(const Operation& operation) {
  using enum Kind;
  const Kind kind = operation.kind;
  const std::size_t wanted = inputs_wanted(operation);
  require(operation.inputs.size() == wanted, "it takes {} input{}, not {}", wanted,
          wanted == 1 ? "" : "s", operation.inputs.size());
  require(has_fitting_sizes(operation), "it cannot have {} sizes", operation.sizes.size());
  const Elementwise function = operation.function;
  require((kind != reduce && kind != atomic_rmw) || function == Elementwise::add ||
              function == Elementwise::min || function == Elementwise::max,
          "its function is {}, not add, min or max", traits_of(function).name);
  require(!operation.atomic || operation.assembles(),
          "only an assemble or a copy_out can be atomic");
}

Form infer_in_full(const Operation& operation, const Forms& inputs,
                   const std::optional<Form>& declared) {
  const auto given = [&]() -> const Form& {
    require(declared.has_value(), "the type and shape of its output must be given");
    check_shape(declared->shape);
    return *declared;
  };
  const auto converted = [&](Form form) {
    if (declared) form.type = declared->type;
    return form;
  };
  if (operation.is_along_axis()) return form_along_axis(operation, inputs, given());
  switch (operation.kind) {
    case Kind::map:
      return operation.function == Elementwise::cast
                 ? Form{given().type, inputs[0].shape, inputs[0].valid}
                 : of_map(operation, inputs);
    case Kind::reduce:
      return folded_form(inputs[0], operation.axes, operation.keep_axes);
    case Kind::matmul:
    case Kind::multiply:
    case Kind::multiply_add:
      return of_matmul(operation, inputs, declared);
    case Kind::reshape:
      return of_reshape(inputs[0], given().shape);
    case Kind::transpose:
      return of_transpose(operation.axes, inputs[0]);
    case Kind::expand:
      return of_expand(inputs[0], given().shape, operation.is_ragged());
    case Kind::gather:
      return of_gather(inputs[0], inputs[1]);
    case Kind::zero:
    case Kind::iota:
      return given();
    case Kind::view:
    case Kind::copy_in:
      return converted(inputs[0].part(window(operation, given(), inputs[0].shape)));
    case Kind::assemble:
    case Kind::copy_out:
    case Kind::atomic_rmw:
      window(operation, inputs[0], given().shape);
      return given();
    case Kind::to_l0:
      return transposed(inputs[0], operation.transposed[0]);
    case Kind::reduce_acc:
      require_one_type(inputs);
      for (const Form& part : inputs)
        require(part.shape == inputs[0].shape, "its inputs differ in shape");
      return converted(common_form(inputs, operation.is_ragged()));
    case Kind::collective:
      return infer_collective(operation, inputs.empty() ? given() : inputs[0]);
    default:
      refuse("its kind is unknown");
  }
}

Forms forms_of_outputs(const Operation& operation, const Forms& inputs,
                       const std::optional<Form>& declared) {
  if (operation.kind == Kind::element) {
    require(!is_float(inputs[0].type) && volume_of(inputs[0].shape) == 1,
            "it reads one integer, not {} {}", name_of(inputs[0].type), describe(inputs[0].shape));
  }
  if (operation.is_control()) return {};
  if (operation.collective && operation.collective->is_for_experts())
    return infer_for_experts(operation, inputs);
  if (!operation.call) return {infer_in_full(operation, inputs, declared)};
  Forms forms = operation.call->callee->infer(inputs, *operation.call);
  for (const std::size_t written : operation.call->callee->writes)
    forms.push_back(inputs.at(written));
  return forms;
}

void adopt(Graph& graph, TensorId output, const Form& form) {
  Storage& storage = graph.storage_of(output);
  Tensor& tensor = graph.tensors[output];
  if (std::exchange(storage.unknown, false)) {
    storage.type = form.type;
    storage.shape = tensor.shape = form.shape;
    tensor.offset = Sizes(form.shape.size());
  }
  if (!tensor.valid.empty() || form.valid.empty() || form.shape != tensor.shape) return;
  tensor.valid = form.valid;
  if (storage.role == Role::output && !storage.rows && graph.is_whole(output) &&
      !form.valid[0].is_constant() && !form.is_full(0))
    storage.rows = form.valid[0];
}

}  // namespace

void require_one_type(std::span<const Form> forms) {
  for (const Form& form : forms) {
    require(form.type == forms[0].type, "the operands are {} and {}; cast one of them",
            name_of(forms[0].type), name_of(form.type));
  }
}

void require_floats(const Form& form) {
  require(is_float(form.type), "it takes floats, not {}", name_of(form.type));
}

Size meet(const Size& first, const Size& second, const Size& full) {
  if (at_least(first, full)) return second;
  require(first == second || at_least(second, full), "its operands have different valid shapes");
  return first;
}

Size bound_of(const Size& count, std::string_view role) {
  const std::int64_t most = range_of(count).most;
  require(most >= 0, "{} is {}, but must not be negative", role, count);
  if (!has_variable(count)) return count;
  require(most <= most_elements,
          "{} depends on a loop, so it needs a constant bound; take its min with one", role);
  return most;
}

Form broadcast_form(std::span<const Form> forms) { return common_form(forms, false); }

Form folded_form(const Form& input, const Shape& axes, bool keep_axes) {
  check_axes(axes, input);
  Form result{input.type};
  for (std::size_t axis = 0; axis < input.shape.size(); ++axis) {
    const bool folded = std::ranges::count(axes, axis) > 0;
    if (folded && !keep_axes) continue;
    result.shape.push_back(folded ? 1 : input.shape[axis]);
    result.valid.push_back(folded ? 1 : input.extent(axis));
  }
  return result;
}

std::vector<Form> infer_outputs(const Graph& graph, const Operation& operation,
                                const std::optional<Form>& declared) {
  try {
    check_attributes(operation);
    Forms inputs;
    inputs.reserve(operation.inputs.size());
    for (const TensorId input : operation.inputs) {
      require(!graph.storage_of(input).unknown, "it reads tensor {}, whose shape is not known",
              input);
      require(!graph.storage_of(input).nz || operation.kind == Kind::matmul ||
                  (operation.views() && is_tiled(graph, operation)),
              "only a matmul reads the NZ layout");
      inputs.push_back(graph.form_of(input));
    }
    Forms forms = forms_of_outputs(operation, inputs, declared);
    for (Form& form : forms) {
      check_shape(form.shape);
      require(static_cast<std::size_t>(form.type) < type_names.size(), "there is no such type");
      require(form.valid.empty() || form.valid.size() == form.shape.size(),
              "a result's valid shape has another number of axes");
      form.simplify();
    }
    return forms;
  } catch (const Error& error) {
    refuse(fmt::format("{}: {}", name_of(operation), error.what()));
  }
}

Form infer(const Graph& graph, const Operation& operation, const std::optional<Form>& declared) {
  return infer_outputs(graph, operation, declared).at(0);
}

std::vector<TensorId> emit_call(Graph& graph, Operation call) {
  const Forms forms = infer_outputs(graph, call, {});
  const std::vector<std::size_t>& writes = call.call->callee->writes;
  const Space space = !call.in_kernel ? Space::ddr : call.on_pieces ? Space::piece : Space::tile;
  std::vector<TensorId> results;
  for (const Form& form : std::span(forms).first(forms.size() - writes.size()))
    results.push_back(graph.add_tensor(form, space));
  call.outputs = results;
  for (const std::size_t written : writes) call.outputs.push_back(call.inputs[written]);
  graph.operations.push_back(std::move(call));
  return results;
}

TensorId emit(Graph& graph, Operation operation, const std::optional<Form>& declared, Space space) {
  operation.outputs = {graph.add_tensor(infer(graph, operation, declared), space)};
  return graph.operations.emplace_back(std::move(operation)).output();
}

void infer_all(Graph& graph) {
  for (Tensor& tensor : graph.tensors) {
    const Storage& storage = graph.storages[tensor.storage];
    if (storage.role != Role::input || !storage.rows || !tensor.valid.empty()) continue;
    Form whole = spelt_out({storage.type, storage.shape});
    whole.valid[0] = *storage.rows;
    tensor.valid = whole.part({tensor.offset, tensor.shape}).valid;
  }
  for (const Operation& operation : graph.operations) {
    if (operation.is_ragged() || operation.outputs.empty()) continue;
    const TensorId first = operation.output();
    const Forms forms = infer_outputs(
        graph, operation,
        graph.storage_of(first).unknown ? std::nullopt : std::optional(graph.form_of(first)));
    for (std::size_t i = 0; i < std::min(forms.size(), operation.outputs.size()); ++i)
      adopt(graph, operation.outputs[i], forms[i]);
  }
}

}  // namespace plait::ir
