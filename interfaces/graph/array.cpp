#include "interfaces/graph/array.hpp"

namespace plait::ir {

Array& Array::combine(Elementwise function, Array other) {
  for_each_index(valid, [&](const Shape& at) {
    (*this)[at] = plait::evaluate(function, type, (*this)[at], other[at]);
  });
  return *this;
}

Array Array::fold(Elementwise function, const Shape& axes) {
  Shape folded = shape;
  for (const std::int64_t axis : axes) folded[axis] = 1;
  Array result(type, folded, folded);
  std::ranges::fill(result.numbers, identity_of(function, type));
  for_each_index(valid, [&](const Shape& at) {
    result[at] = plait::evaluate(function, type, result[at], (*this)[at]);
  });
  return result;
}

Array Array::mean(const Shape& axes) {
  Array result = fold(Elementwise::add, axes);
  for (const std::int64_t axis : axes) {
    for (Number& number : result.numbers) number.real /= static_cast<double>(valid[axis]);
  }
  return result;
}

}  // namespace plait::ir
