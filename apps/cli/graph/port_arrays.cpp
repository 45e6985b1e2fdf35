#include "apps/cli/graph/port_arrays.hpp"

#include <fmt/format.h>

#include "interfaces/graph/shape.hpp"

namespace plait {

npy::Array zeros_for(const Port& port) {
  const std::size_t bytes = ir::volume_of(port.shape) * size_of(port.type);
  try {
    return {port.type, {port.shape.begin(), port.shape.end()}, std::vector<std::byte>(bytes)};
  } catch (const std::bad_alloc&) {
    throw Error(ErrorKind::system,
                fmt::format("the {} bytes of \"{}\" do not fit in memory", bytes, port.name));
  }
}

Number element_of(const npy::Array& array, std::size_t index) {
  return load(&array.bytes[index * size_of(array.type)], array.type);
}

void set_element(npy::Array& array, std::size_t index, Number number) {
  store(&array.bytes[index * size_of(array.type)], array.type, number);
}

npy::Array converted(const npy::Array& array, DataType type) {
  npy::Array result{type, array.shape, std::vector<std::byte>(array.count() * size_of(type))};
  for (std::size_t i = 0, count = array.count(); i < count; ++i)
    set_element(result, i, convert(element_of(array, i), array.type, type));
  return result;
}

}  // namespace plait
