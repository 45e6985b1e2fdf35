#pragma once

// Shapes, of numbers (`Shape`) or with names (`Sizes`).

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "interfaces/graph/size.hpp"
#include "plait/error.hpp"

namespace plait::ir {

inline constexpr std::size_t most_axes = 8;
/// Of one storage. Offsets in bytes then stay far from overflow.
inline constexpr std::int64_t most_elements = std::int64_t{1} << 40U;

/// Throws `invalid_argument`.
[[noreturn]] void refuse(const std::string& cause);

/// Refuses a negative extent, too many axes, and more than `most` elements, as far as the names'
/// values do not matter.
void check_shape(const Sizes& shape, std::int64_t most = most_elements);

bool is_constant(std::span<const Size> sizes);
/// Refuses sizes that are not constant.
inline Shape values_of(const Sizes& sizes) { return sizes.with({}); }

std::int64_t volume_of(std::span<const std::int64_t> shape);
Size volume_of(std::span<const Size> shape);

template <class Extents>
Extents row_major_strides(const Extents& shape) {
  Extents strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

template <class Extents>
Extents plus(Extents first, const Extents& second) {
  for (std::size_t axis = 0; axis < second.size(); ++axis) first[axis] = first[axis] + second[axis];
  return first;
}

/// With `filler` put in front until it has `rank` axes.
template <class Extents = Shape>
Extents padded(Extents shape, std::size_t rank, std::int64_t filler = 1) {
  shape.insert(shape.begin(), rank - std::min(rank, shape.size()), filler);
  return shape;
}

/// With its last two entries swapped.
template <class Extents>
Extents swapped_if(bool swaps, Extents shape) {
  if (swaps) std::swap(shape.back(), shape.end()[-2]);
  return shape;
}

/// Refuses shapes that do not broadcast. Only a constant 1 repeats, and no name that happens to
/// be 1.
template <class Extents = Shape>
Extents broadcast(const Extents& first, const Extents& second);

/// The strides under which the same elements, in the same order, have the shape `to`; if any.
std::optional<Sizes> reshaped_strides(const Sizes& from, const Sizes& strides, const Sizes& to);

/// As in `7x13x200`, `[batch, tokens, 768]` or `scalar`.
std::string describe(const Sizes& shape);
Shape parse_shape(const std::string& text);

constexpr std::int64_t divide_up(std::int64_t count, std::int64_t by) {
  return count == 0 ? 0 : ((count - 1) / by) + 1;
}
constexpr std::int64_t round_up(std::int64_t count, std::int64_t to) {
  return divide_up(count, to) * to;
}

struct Box {
  Sizes offset;
  Sizes shape;
  /// Of a tile that may be cut short: how much of it counts.
  Sizes valid = {};
};

/// Whether it leaves a tensor of this shape, with as many axes, whatever the names' values are.
bool is_surely_outside(const Box& box, const Sizes& shape);

/// Whether no two overlap. It may say no where names hide it, or for boxes that interlock so that
/// no straight cut parts them.
bool are_apart(std::vector<Box> boxes);

/// Calls `visit(index)` for each element, the last axis fastest.
template <class Visit>
void for_each_index(const Shape& shape, Visit visit) {
  if (std::ranges::any_of(shape, [](std::int64_t extent) { return extent <= 0; })) return;
  Shape index(shape.size());
  for (std::size_t axis = 1; axis > 0;) {
    visit(std::as_const(index));
    for (axis = shape.size(); axis > 0 && ++index[axis - 1] == shape[axis - 1]; --axis)
      index[axis - 1] = 0;
  }
}

std::int64_t count_tiles(const Shape& shape, const Shape& tile);

}  // namespace plait::ir
