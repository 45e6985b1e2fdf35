#pragma once

// Arrays that hold the values of a graph's ports.

#include <vector>

#include "apps/npy/npy.hpp"
#include "interfaces/graph/elementwise.hpp"
#include "plait/graph.hpp"

namespace plait {

/// Each is NAME=VALUE, and must outlive the result.
std::vector<SizeValue> sizes_given(const std::vector<std::string>& pairs);

/// The ports with their shapes at these sizes. Refuses a size that has no value.
std::vector<Port> at_sizes(std::vector<Port> ports, std::span<const SizeValue> sizes);

npy::Array zeros_for(const Port& port);

Number element_of(const npy::Array& array, std::size_t index);
void set_element(npy::Array& array, std::size_t index, Number number);

npy::Array converted(const npy::Array& array, DataType type);

template <class AnyBuffer>
std::vector<AnyBuffer> buffers_of(std::vector<npy::Array>& arrays) {
  std::vector<AnyBuffer> buffers;
  buffers.reserve(arrays.size());
  for (npy::Array& array : arrays) buffers.emplace_back(array.buffer());
  return buffers;
}

}  // namespace plait
