#pragma once

// Where a tensor's elements lie in the memory of its root storage.

#include "interfaces/graph/graph.hpp"

namespace plait::ir {

/// Of a window of a storage that is not NZ.
Alias layout_of(const Graph& graph, StorageId storage, const Shape& offset);
Alias layout_of(const Graph& graph, TensorId tensor);

/// The same elements in another shape, with no copy; if their strides allow it.
std::optional<Alias> reshaped_layout(const Graph& graph, TensorId tensor, const Shape& shape);
Alias transposed_layout(const Graph& graph, TensorId tensor, const Shape& order);
/// All of a new storage that lies there.
TensorId add_alias(Graph& graph, const Form& form, const Alias& alias);

/// Whether a tensor of this shape lies there in row-major order, with no gaps.
bool is_dense(const Alias& layout, const Shape& shape);

/// Whether neighbours along the last axis are neighbours in memory.
bool has_unit_stride(const Graph& graph, TensorId tensor);

/// NZ cuts a matrix into blocks of 32 bytes' worth of columns, each with its rows padded to 16.
constexpr std::int64_t nz_columns(DataType type) {
  return 32 / static_cast<std::int64_t>(size_of(type));
}
std::int64_t nz_offset(const Storage& storage, const Shape& index);

/// The shape of its memory: for NZ, with column blocks, padded rows and a block's columns.
Shape stored_shape(const Storage& storage);
std::int64_t bytes_of(const Storage& storage);
/// Of its elements, at the largest batch.
std::int64_t bytes_of(const Graph& graph, TensorId tensor);

}  // namespace plait::ir
