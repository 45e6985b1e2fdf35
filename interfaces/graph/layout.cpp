#include "interfaces/graph/layout.hpp"

#include <numeric>

namespace plait::ir {

Alias layout_of(const Graph& graph, StorageId storage, const Shape& offset) {
  const Storage& own = graph.storages[storage];
  Alias layout = own.alias ? *own.alias : Alias{storage, 0, row_major_strides(own.shape)};
  layout.offset =
      std::inner_product(offset.begin(), offset.end(), layout.strides.begin(), layout.offset);
  return layout;
}

Alias layout_of(const Graph& graph, TensorId tensor) {
  return layout_of(graph, graph.tensors[tensor].storage, graph.tensors[tensor].offset);
}

std::optional<Alias> reshaped_layout(const Graph& graph, TensorId tensor, const Shape& shape) {
  const Alias layout = layout_of(graph, tensor);
  const auto strides = reshaped_strides(graph.tensors[tensor].shape, layout.strides, shape);
  if (!strides) return std::nullopt;
  return Alias{layout.root, layout.offset, *strides};
}

Alias transposed_layout(const Graph& graph, TensorId tensor, const Shape& order) {
  const Alias before = layout_of(graph, tensor);
  Alias after = before;
  for (std::size_t axis = 0; axis < order.size(); ++axis)
    after.strides[axis] = before.strides[order[axis]];
  return after;
}

TensorId add_alias(Graph& graph, const Form& form, const Alias& alias) {
  const TensorId tensor = graph.add_tensor(form, graph.storages[alias.root].space);
  graph.storages.back().alias = alias;
  return tensor;
}

bool is_dense(const Alias& layout, const Shape& shape) {
  const std::int64_t count = volume_of(shape);
  return count <= 1 || reshaped_strides(shape, layout.strides, {count}) == Shape{1};
}

bool has_unit_stride(const Graph& graph, TensorId tensor) {
  const Storage& storage = graph.storage_of(tensor);
  return !storage.alias || storage.shape.empty() || storage.shape.back() <= 1 ||
         storage.alias->strides.back() == 1;
}

std::int64_t nz_offset(const Storage& storage, const Shape& index) {
  const std::int64_t columns = nz_columns(storage.type);
  Shape stored = index;
  stored.push_back(index.back() % columns);
  stored.end()[-2] = index.end()[-2];
  stored.end()[-3] = index.back() / columns;
  return std::inner_product(stored.begin(), stored.end(),
                            row_major_strides(stored_shape(storage)).begin(), std::int64_t{0});
}

Shape stored_shape(const Storage& storage) {
  Shape shape = storage.shape;
  if (!storage.nz) return shape;
  shape.push_back(nz_columns(storage.type));
  shape.end()[-2] = round_up(storage.shape.end()[-2], 16);
  shape.end()[-3] = divide_up(storage.shape.back(), shape.back());
  return shape;
}

std::int64_t bytes_of(const Storage& storage) {
  return volume_of(storage.nz ? stored_shape(storage) : storage.shape) *
         static_cast<std::int64_t>(size_of(storage.type));
}

std::int64_t bytes_of(const Graph& graph, TensorId tensor) {
  return volume_of(graph.tensors[tensor].shape) *
         static_cast<std::int64_t>(size_of(graph.type_of(tensor)));
}

}  // namespace plait::ir
