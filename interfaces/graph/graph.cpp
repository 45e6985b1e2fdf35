#include "interfaces/graph/graph.hpp"

#include <set>
#include <utility>

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/operator.hpp"

namespace plait::ir {

Form Form::part(const Box& box) const {
  Form form{type, box.shape, box.valid};
  for (std::size_t axis = 0; axis < valid.size(); ++axis) {
    if (is_full(axis)) continue;
    const Size left = valid[axis] - box.offset[axis];
    Size& own = form.spell_out().valid[axis];
    own = form.is_full(axis) ? left : Size::min(own, left);
  }
  return form.simplify();
}

Form& Form::spell_out() {
  for (std::size_t axis = valid.size(); axis < shape.size(); ++axis) valid.push_back(shape[axis]);
  return *this;
}

Form& Form::simplify() {
  for (std::size_t axis = 0; axis < valid.size(); ++axis) {
    if (is_full(axis)) valid[axis] = shape[axis];
  }
  if (valid == shape) valid.clear();
  return *this;
}

Size count_of(const Form& form) {
  Size count = 1;
  for (std::size_t axis = 0; axis < form.shape.size(); ++axis) count = count * form.count(axis);
  return count;
}

StorageId Graph::root_of(TensorId tensor) const {
  const Storage& storage = storage_of(tensor);
  return storage.alias ? storage.alias->root : tensors[tensor].storage;
}

Form Graph::form_of(TensorId tensor) const {
  return {type_of(tensor), tensors[tensor].shape, tensors[tensor].valid};
}

TensorId Graph::add_tensor(const Form& form, Space space) {
  tensors.push_back(
      {static_cast<StorageId>(storages.size()), form.shape, Sizes(form.shape.size()), form.valid});
  storages.push_back({.type = form.type, .shape = form.shape, .space = space});
  return tensors.size() - 1;
}

TensorId Graph::add_window(TensorId of, const Box& box) {
  Tensor window{tensors[of].storage, box.shape, plus(tensors[of].offset, box.offset),
                form_of(of).part(box).valid};
  tensors.push_back(std::move(window));
  return tensors.size() - 1;
}

std::shared_ptr<const ConstantBytes> copy_constant(std::span<const std::byte> bytes) {
  constexpr std::align_val_t line{64};
  const std::shared_ptr<std::byte> copy(static_cast<std::byte*>(operator new(bytes.size(), line)),
                                        [](std::byte* start) { operator delete(start, line); });
  std::ranges::copy(bytes, copy.get());
  return std::make_shared<const ConstantBytes>(std::span(copy.get(), bytes.size()), copy);
}

TensorId Graph::add_constant(const Form& form, std::vector<std::byte> data) {
  return add_shared_constant(form, std::make_shared<const ConstantBytes>(std::move(data)));
}

TensorId Graph::add_shared_constant(const Form& form, std::shared_ptr<const ConstantBytes> data) {
  const TensorId tensor = add_tensor(form);
  storages.back().role = Role::constant;
  storages.back().data = std::move(data);
  return tensor;
}

TensorId Graph::add_filled(const Form& form, Number value) {
  const std::size_t element = size_of(form.type);
  std::vector<std::byte> data(volume_of(form.shape).value() * element);
  for (std::size_t at = 0; at < data.size(); at += element) store(&data[at], form.type, value);
  return add_constant(form, std::move(data));
}

std::vector<StorageId> Graph::ports(Role role) const {
  std::vector<StorageId> found;
  for (StorageId id = 0; id < storages.size(); ++id) {
    if (storages[id].role == role) found.push_back(id);
  }
  return found;
}

std::int64_t Graph::largest_batch() const {
  for (const Storage& storage : storages) {
    if (storage.role == Role::input && storage.rows) return storage.shape[0].value();
  }
  return 0;
}

std::vector<std::string> Graph::size_names() const {
  std::set<std::string> names;
  const std::function<void(const Size&)> note = [&](const Size& size) {
    if (size.is_constant()) return;
    for_each_leaf(size, [&](const Atom& atom) {
      if (!atom.is_variable()) names.insert(atom.text);
    });
  };
  for (const Storage& storage : storages) {
    std::ranges::for_each(storage.shape, note);
    if (storage.rows) note(*storage.rows);
    if (!storage.alias) continue;
    note(storage.alias->offset);
    std::ranges::for_each(storage.alias->strides, note);
  }
  for (const Operation& operation : operations) for_each_size(*this, operation, note);
  for (const Condition& condition : conditions) note(condition.at_least_zero);
  return {names.begin(), names.end()};
}

void for_each_size(const Graph& graph, const Operation& operation,
                   const std::function<void(const Size&)>& visit) {
  const auto visit_all = [&](const Sizes& sizes) {
    std::ranges::for_each(sizes, std::cref(visit));
  };
  visit_all(operation.sizes);
  if (operation.offset) visit_all(*operation.offset);
  if (operation.call) visit_all(operation.call->all_sizes());
  for (const auto* operands : {&operation.inputs, &operation.outputs}) {
    for (const TensorId id : *operands) {
      const Tensor& tensor = graph.tensors[id];
      for (const Sizes* sizes : {&tensor.shape, &tensor.offset, &tensor.valid}) visit_all(*sizes);
      const std::optional<Alias>& alias = graph.storage_of(id).alias;
      if (!alias) continue;
      visit(alias->offset);
      visit_all(alias->strides);
    }
  }
}

Box box_read(const Graph& graph, const Operation& operation, std::size_t input) {
  const Tensor& tensor = graph.tensors[operation.inputs[input]];
  if (!operation.views()) return {tensor.offset, tensor.shape};
  return {plus(tensor.offset, operation.offset.value_or(Sizes())),
          graph.tensors[operation.output()].shape};
}

Box box_written(const Graph& graph, const Operation& operation, std::size_t output) {
  const Tensor& tensor = graph.tensors[operation.outputs[output]];
  if (!operation.assembles() && operation.kind != Kind::atomic_rmw)
    return {tensor.offset, tensor.shape};
  return {plus(tensor.offset, operation.offset.value_or(Sizes())),
          graph.tensors[operation.inputs[0]].shape};
}

Form copied_form(const Graph& graph, const Operation& copy) {
  const Form piece = graph.form_of(copy.views() ? copy.output() : copy.inputs[0]);
  Form form =
      graph.form_of(copy.views() ? copy.inputs[0] : copy.output())
          .part({copy.offset.value_or(Sizes(piece.shape.size())), piece.shape, piece.valid});
  form.type = piece.type;
  return form;
}

bool is_tiled(const Graph& graph, const Operation& operation) {
  const auto is_local = [&](TensorId tensor) { return is_in_core(graph.space_of(tensor)); };
  return operation.is_on_tiles() || std::ranges::any_of(operation.inputs, is_local) ||
         std::ranges::any_of(operation.outputs, is_local);
}

std::string_view name_of(const Operation& operation) {
  if (operation.collective) return operation.collective->kind_name();
  if (operation.call) return operation.call->callee->name;
  return operation.kind == Kind::map ? traits_of(operation.function).name
                                     : kind_names[static_cast<std::size_t>(operation.kind)];
}

std::string_view name_of(Space space) { return space_names[static_cast<std::size_t>(space)]; }

bool has_matmul(DataType type) { return (is_signed(type) || is_float(type)) && size_of(type) <= 4; }

DataType accumulator_for(DataType type) {
  return is_float(type) ? DataType::fp32 : DataType::int32;
}

}  // namespace plait::ir
