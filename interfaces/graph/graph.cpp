#include "interfaces/graph/graph.hpp"

#include <utility>

#include "interfaces/collective/vocabulary.hpp"

namespace plait::ir {

Form Form::part(const Box& box) const {
  Form form{type, box.shape, valid};
  for (std::size_t axis = 0; axis < valid.size(); ++axis)
    form.valid[axis].shift -= box.offset[axis];
  return form.simplify();
}

Form& Form::spell_out() {
  for (std::size_t axis = valid.size(); axis < shape.size(); ++axis)
    valid.push_back({0, shape[axis]});
  return *this;
}

Form& Form::simplify() {
  bool all = true;
  for (std::size_t axis = 0; axis < valid.size(); ++axis) {
    if (valid[axis].is_always(shape[axis])) {
      valid[axis] = {0, shape[axis]};
    } else {
      all = false;
    }
  }
  if (all) valid.clear();
  return *this;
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
      {static_cast<StorageId>(storages.size()), form.shape, Shape(form.shape.size()), form.valid});
  storages.push_back({.type = form.type, .shape = form.shape, .space = space});
  return tensors.size() - 1;
}

TensorId Graph::add_window(TensorId of, const Box& box) {
  Tensor window{tensors[of].storage, box.shape, plus(tensors[of].offset, box.offset),
                form_of(of).part(box).valid};
  tensors.push_back(std::move(window));
  return tensors.size() - 1;
}

TensorId Graph::add_constant(const Form& form, std::vector<std::byte> data) {
  const TensorId tensor = add_tensor(form);
  storages.back().role = Role::constant;
  storages.back().data = std::make_shared<const std::vector<std::byte>>(std::move(data));
  return tensor;
}

TensorId Graph::add_filled(const Form& form, Number value) {
  const std::size_t element = size_of(form.type);
  std::vector<std::byte> data(volume_of(form.shape) * element);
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
    if (storage.role == Role::input && storage.rows) return storage.shape[0];
  }
  return 0;
}

Box box_read(const Graph& graph, const Operation& operation, std::size_t input) {
  const Tensor& tensor = graph.tensors[operation.inputs[input]];
  if (!operation.views()) return {tensor.offset, tensor.shape};
  return {plus(tensor.offset, operation.offset.value_or(Shape())),
          graph.tensors[operation.output()].shape};
}

Box box_written(const Graph& graph, const Operation& operation) {
  const Tensor& tensor = graph.tensors[operation.output()];
  if (!operation.assembles() && operation.kind != Kind::atomic_rmw)
    return {tensor.offset, tensor.shape};
  return {plus(tensor.offset, operation.offset.value_or(Shape())),
          graph.tensors[operation.inputs[0]].shape};
}

Form copied_form(const Graph& graph, const Operation& copy) {
  Form form = graph.form_of(copy.views() ? copy.output() : copy.inputs[0]);
  const TensorId whole = copy.views() ? copy.inputs[0] : copy.output();
  if (graph.tensors[whole].valid.empty()) return form;
  const Form window =
      graph.form_of(whole).part({copy.offset.value_or(Shape(form.shape.size())), form.shape});
  for (std::size_t axis = 0; axis < window.valid.size(); ++axis) {
    if (form.extent(axis).is_always(form.shape[axis]))
      form.spell_out().valid[axis] = window.valid[axis];
  }
  return form.simplify();
}

bool is_tiled(const Graph& graph, const Operation& operation) {
  const auto is_local = [&](TensorId tensor) { return graph.space_of(tensor) != Space::ddr; };
  return operation.block >= 0 || std::ranges::any_of(operation.inputs, is_local) ||
         std::ranges::any_of(operation.outputs, is_local);
}

std::string_view name_of(const Operation& operation) {
  if (operation.collective) return operation.collective->kind_name();
  return operation.kind == Kind::map ? traits_of(operation.function).name
                                     : kind_names[static_cast<std::size_t>(operation.kind)];
}

std::string_view name_of(Space space) { return space_names[static_cast<std::size_t>(space)]; }

bool has_matmul(DataType type) { return (is_signed(type) || is_float(type)) && size_of(type) <= 4; }

DataType accumulator_for(DataType type) {
  return is_float(type) ? DataType::fp32 : DataType::int32;
}

}  // namespace plait::ir
