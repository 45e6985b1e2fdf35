#include "interfaces/graph/inference.hpp"

#include <fmt/format.h>

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/require.hpp"

namespace plait::ir {
namespace {

using Forms = std::vector<Form>;
using plait::name_of;

void require_one_type(std::span<const Form> forms) {
  for (const Form& form : forms) {
    require(form.type == forms[0].type, "the operands are {} and {}; cast one of them",
            name_of(forms[0].type), name_of(form.type));
  }
}

void require_floats(const Form& form) {
  require(is_float(form.type), "it takes floats, not {}", name_of(form.type));
}

Form spelt_out(Form form) { return form.spell_out(); }

/// For two axes that are walked together.
Extent meet(Extent first, Extent second, std::int64_t full) {
  if (first.is_always(full)) return second;
  require(second.is_always(full) || first == second, "its operands have different valid shapes");
  return first;
}

/// One row of a batched axis is missing from small batches, so it can only be repeated along an
/// axis that is empty then too.
void check_repeated(const Form& form, const Form& result) {
  for (std::size_t axis = 0; axis < form.valid.size(); ++axis) {
    const std::size_t to = axis + result.shape.size() - form.shape.size();
    const auto [per_batch, shift] = form.valid[axis];
    if (form.shape[axis] == result.shape[to] || per_batch == 0 || shift > 0) continue;
    require(result.valid[to].at(-shift / per_batch, result.shape[to]) == 0,
            "it repeats a row that a smaller batch lacks");
  }
}

Form broadcast(std::span<const Form> forms) {
  Form result{forms.back().type};
  for (const Form& form : forms) result.shape = ir::broadcast(result.shape, form.shape);
  result = spelt_out(result);
  for (const Form& form : forms) {
    for (std::size_t axis = 0; axis < form.valid.size(); ++axis) {
      const std::size_t to = axis + result.shape.size() - form.shape.size();
      if (form.shape[axis] == result.shape[to])
        result.valid[to] = meet(result.valid[to], form.valid[axis], form.shape[axis]);
    }
  }
  for (const Form& form : forms) check_repeated(form, result);
  return result;
}

Form of_map(Elementwise function, const Forms& inputs) {
  const bool selects = function == Elementwise::where;
  require(!selects || inputs[0].type == DataType::uint8, "the condition is {}, not uint8",
          name_of(inputs[0].type));
  require_one_type(std::span(inputs).subspan(selects ? 1 : 0));
  if (traits_of(function).floats_only) require_floats(inputs[0]);
  Form result = broadcast(inputs);
  if (compares(function)) result.type = DataType::uint8;
  return result;
}

void check_axes(const Shape& axes, const Form& of) {
  for (const std::int64_t axis : axes) {
    require(axis >= 0 && axis < std::ssize(of.shape), "the shape {} has no axis {}",
            describe(of.shape), axis);
    require(std::ranges::count(axes, axis) == 1, "it names axis {} twice", axis);
  }
}

Form of_reduction(const Operation& operation, const Form& input) {
  check_axes(operation.axes, input);
  Form result{input.type};
  for (std::size_t axis = 0; axis < input.shape.size(); ++axis) {
    const bool folded = std::ranges::count(operation.axes, axis) > 0;
    if (folded && !operation.keep_axes) continue;
    result.shape.push_back(folded ? 1 : input.shape[axis]);
    result.valid.push_back(folded ? Extent{0, 1} : input.extent(axis));
  }
  return result;
}

Form of_norm(const Operation& operation, const Forms& inputs) {
  require_one_type(inputs);
  require_floats(inputs[0]);
  require(operation.epsilon >= 0, "epsilon is {}, but must not be negative", operation.epsilon);
  require(!inputs[0].shape.empty(), "a scalar has no axis to normalize");
  for (const Form& factor : std::span(inputs).subspan(1)) {
    require(factor.shape == Shape{inputs[0].shape.back()} && factor.valid.empty(),
            "a weight or bias has the shape {}, but the last axis has {} elements",
            describe(factor.shape), inputs[0].shape.back());
  }
  return inputs[0];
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
  require_one_type(inputs);
  const DataType type = inputs[0].type;
  require(has_matmul(type), "it takes fp32, fp16, bf16, int8, int16 and int32, not {}",
          name_of(type));
  std::array sides{transposed(inputs[0], operation.transposed[0]),
                   transposed(inputs[1], operation.transposed[1])};
  auto& [left, right] = sides;
  require(left.shape.back() == right.shape.end()[-2], "the inner extents of {} and {} differ",
          describe(left.shape), describe(right.shape));
  meet(left.valid.back(), right.valid.end()[-2], left.shape.back());
  left.shape.back() = right.shape.end()[-2] = 1;
  left.valid.back() = right.valid.end()[-2] = {0, 1};
  Form result = broadcast(sides);
  result.type = declared ? declared->type : is_float(type) ? type : int32;
  require(operation.kind == Kind::matmul || is_float(result.type) == is_float(type),
          "its sums cannot be {}", name_of(result.type));
  require(operation.kind == Kind::matmul ||
              volume_of(std::span(result.shape).first(result.shape.size() - 2)) == 1,
          "a tile's matmul has no batch");
  return result;
}

/// A batched axis stays where its elements still come in whole steps of one axis.
Form of_reshape(const Form& input, const Shape& shape) {
  require(volume_of(shape) == volume_of(input.shape), "{} does not have the elements of {}",
          describe(shape), describe(input.shape));
  Form result = spelt_out({input.type, shape});
  for (std::size_t from = 0; from < input.valid.size() && volume_of(shape) > 0; ++from) {
    if (input.valid[from].is_always(input.shape[from])) continue;
    const std::int64_t before = volume_of(std::span(input.shape).first(from));
    const std::int64_t step = volume_of(std::span(input.shape).subspan(from + 1));
    const auto [per_batch, shift] = input.valid[from];
    bool placed = false;
    for (std::size_t to = 0; to < shape.size() && !placed; ++to) {
      const std::int64_t new_step = volume_of(std::span(shape).subspan(to + 1));
      std::int64_t elements = 0;
      std::int64_t shifted = 0;
      placed = volume_of(std::span(shape).first(to)) == before &&
               result.valid[to].is_always(shape[to]) &&
               !__builtin_mul_overflow(per_batch, step, &elements) &&
               !__builtin_mul_overflow(shift, step, &shifted) && elements % new_step == 0 &&
               shifted % new_step == 0;
      if (placed) result.valid[to] = {elements / new_step, shifted / new_step};
    }
    require(placed, "{} would mix the batched axis {} of {} with others", describe(shape), from,
            describe(input.shape));
  }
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

Form of_concat(std::size_t along, const Forms& inputs) {
  require_one_type(inputs);
  Form result = spelt_out(inputs[0]);
  result.shape[along] = 0;
  for (const Form& part : inputs) {
    Shape others = padded(part.shape, along + 1);
    others[along] = result.shape[along];
    require(others == result.shape && part.shape.size() == others.size(),
            "{} and {} differ beside axis {}", describe(inputs[0].shape), describe(part.shape),
            along);
    require(part.extent(along).is_always(part.shape[along]),
            "axis {} is batched, and would get gaps", along);
    for (std::size_t axis = 0; axis < others.size(); ++axis) {
      if (axis != along)
        result.valid[axis] = meet(result.valid[axis], part.extent(axis), others[axis]);
    }
    result.shape[along] += part.shape[along];
    check_shape(result.shape);
  }
  result.valid[along] = {0, result.shape[along]};
  return result;
}

Form of_gather(const Form& table, const Form& indices) {
  require(indices.type == DataType::int32 || indices.type == DataType::int64,
          "the indices are {}, not int32 or int64", name_of(indices.type));
  require(table.shape.size() == 2 && table.valid.empty(),
          "it takes rows from a matrix that is not batched");
  Form result = spelt_out(indices);
  result.type = table.type;
  result.shape.push_back(table.shape[1]);
  return spelt_out(result);
}

Box window(const Operation& operation, const Shape& part, const Shape& whole) {
  Box box{operation.offset.value_or(Shape(part.size())), part};
  const auto is_sane = [](std::int64_t offset) { return offset <= most_elements; };
  require(part.size() == whole.size() && box.offset.size() == whole.size() &&
              std::ranges::all_of(box.offset, is_sane) &&
              Box{Shape(whole.size()), whole}.contains(box),
          "a window of {} at offset ({}) does not lie within {}", describe(part),
          fmt::join(box.offset, ", "), describe(whole));
  return box;
}

void check_attributes(const Operation& operation) {
  using enum Kind;
  const Kind kind = operation.kind;
  std::size_t wanted = kind == map ? traits_of(operation.function).inputs : 1;
  if (kind == rms_norm || kind == matmul || kind == gather || operation.multiplies()) wanted = 2;
  if (kind == layer_norm) wanted = 3;
  if (kind == zero ||
      (kind == collective && operation.collective->kind == CollectiveNode::Kind::receive))
    wanted = 0;
  if (kind == concat || kind == reduce_acc)
    wanted = std::max<std::size_t>(operation.inputs.size(), 1);
  require(operation.inputs.size() == wanted, "it takes {} input{}, not {}", wanted,
          wanted == 1 ? "" : "s", operation.inputs.size());
  require((kind != softmax && kind != concat) || operation.axes.size() == 1, "it takes one axis");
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
  switch (operation.kind) {
    case Kind::map:
      return operation.function == Elementwise::cast
                 ? Form{given().type, inputs[0].shape, inputs[0].valid}
                 : of_map(operation.function, inputs);
    case Kind::mean:
      require_floats(inputs[0]);
      [[fallthrough]];
    case Kind::reduce:
      return of_reduction(operation, inputs[0]);
    case Kind::softmax:
      require_floats(inputs[0]);
      check_axes(operation.axes, inputs[0]);
      return inputs[0];
    case Kind::layer_norm:
    case Kind::rms_norm:
      return of_norm(operation, inputs);
    case Kind::matmul:
    case Kind::multiply:
    case Kind::multiply_add:
      return of_matmul(operation, inputs, declared);
    case Kind::reshape:
      return of_reshape(inputs[0], given().shape);
    case Kind::transpose:
      return of_transpose(operation.axes, inputs[0]);
    case Kind::concat:
      check_axes(operation.axes, inputs[0]);
      return of_concat(operation.axes[0], inputs);
    case Kind::gather:
      return of_gather(inputs[0], inputs[1]);
    case Kind::zero:
      return given();
    case Kind::view:
    case Kind::copy_in:
      return converted(inputs[0].part(window(operation, given().shape, inputs[0].shape)));
    case Kind::assemble:
    case Kind::copy_out:
    case Kind::atomic_rmw:
      window(operation, inputs[0].shape, given().shape);
      return given();
    case Kind::to_l0:
      return transposed(inputs[0], operation.transposed[0]);
    case Kind::reduce_acc:
      require_one_type(inputs);
      for (const Form& part : inputs)
        require(part.shape == inputs[0].shape, "its inputs differ in shape");
      return converted(broadcast(inputs));
    case Kind::collective:
      return infer_collective(*operation.collective, inputs.empty() ? given() : inputs[0]);
  }
  refuse("its kind is unknown");
}

}  // namespace

Form infer(const Graph& graph, const Operation& operation, const std::optional<Form>& declared) {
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
    Form form = infer_in_full(operation, inputs, declared);
    check_shape(form.shape);
    require(static_cast<std::size_t>(form.type) < type_names.size(), "there is no such type");
    return form.simplify();
  } catch (const Error& error) {
    refuse(fmt::format("{}: {}", name_of(operation), error.what()));
  }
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
    if (operation.block >= 0) continue;
    Storage& storage = graph.storage_of(operation.output());
    Tensor& tensor = graph.tensors[operation.output()];
    const Form form =
        infer(graph, operation,
              storage.unknown ? std::nullopt : std::optional(graph.form_of(operation.output())));
    if (std::exchange(storage.unknown, false)) {
      storage.type = form.type;
      storage.shape = tensor.shape = form.shape;
      tensor.offset = Shape(form.shape.size());
    }
    if (!tensor.valid.empty() || form.valid.empty() || form.shape != tensor.shape) continue;
    tensor.valid = form.valid;
    if (storage.role == Role::output && !storage.rows && graph.is_whole(operation.output()) &&
        form.valid[0].per_batch != 0)
      storage.rows = form.valid[0];
  }
}

}  // namespace plait::ir
