#include "apps/cli/graph/port_arrays.hpp"

#include <charconv>

#include "interfaces/graph/require.hpp"
#include "interfaces/host/text.hpp"

namespace plait {

std::vector<SizeValue> sizes_given(const std::vector<std::string>& pairs) {
  std::vector<SizeValue> sizes;
  for (const std::string_view pair : pairs) {
    const std::size_t mark = std::min(pair.find('='), pair.size());
    const std::string_view digits = trimmed(pair.substr(std::min(mark + 1, pair.size())));
    SizeValue& size = sizes.emplace_back(SizeValue{trimmed(pair.substr(0, mark))});
    const auto [end, error] =
        std::from_chars(digits.data(), digits.data() + digits.size(), size.value);
    ir::require(error == std::errc() && end == digits.data() + digits.size() && size.value >= 0,
                "--size \"{}\" is not NAME=VALUE, as in tokens=7", pair);
  }
  return sizes;
}

std::vector<Port> at_sizes(std::vector<Port> ports, std::span<const SizeValue> sizes) {
  for (Port& port : ports) {
    const std::int64_t most_rows = port.batched && port.shape[0] >= 0 ? port.shape[0] : INT64_MAX;
    port.shape = port.sizes.with(sizes);
    // The run refuses a negative extent, and says why.
    for (std::int64_t& extent : port.shape) extent = std::max<std::int64_t>(extent, 0);
    if (port.batched) port.shape[0] = std::min(port.shape[0], most_rows);
    ir::check_shape(port.shape);
  }
  return ports;
}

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
