#pragma once

// What plain references are written with.

#include <vector>

#include "interfaces/graph/elementwise.hpp"
#include "interfaces/graph/shape.hpp"

namespace plait::ir {

/// A tensor's elements, outside any storage, and with floats in double precision.
struct Array {
  Array(DataType element_type, const Shape& full, Shape valid_part)
      : type(element_type), shape(full), valid(std::move(valid_part)), numbers(volume_of(full)) {}

  /// The index may have more axes, and an axis of extent 1 repeats.
  Number& operator[](const Shape& index) {
    std::int64_t at = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      at = (at * shape[axis]) + (shape[axis] == 1 ? 0 : index[axis + index.size() - shape.size()]);
    return numbers[at];
  }

  /// Each valid element becomes `function` of itself and its counterpart in `other`.
  Array& combine(Elementwise function, Array other);
  /// With `add`, `min` or `max`. The folded axes are kept.
  Array fold(Elementwise function, const Shape& axes);
  Array mean(const Shape& axes);

  DataType type;
  Shape shape;
  /// Only this much of each axis counts.
  Shape valid;
  std::vector<Number> numbers;
};

}  // namespace plait::ir
