#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "plait/error.hpp"
#include "plait/shape.hpp"

namespace plait::ir {

inline constexpr std::size_t most_axes = 8;
/// Of one storage. Offsets in bytes then stay far from overflow.
inline constexpr std::int64_t most_elements = std::int64_t{1} << 40U;

/// How much of an axis is valid, by the batch that a run brings.
struct Extent {
  std::int64_t per_batch = 0;
  std::int64_t shift = 0;

  [[nodiscard]] std::int64_t at(std::int64_t batch, std::int64_t full) const {
    return std::clamp<std::int64_t>((per_batch * batch) + shift, 0, full);
  }
  [[nodiscard]] bool is_always(std::int64_t full) const { return shift >= full; }

  friend bool operator==(const Extent&, const Extent&) = default;
};

/// One for each axis, or none if all is always valid.
using Valid = std::vector<Extent>;

/// Throws `invalid_argument`.
[[noreturn]] void refuse(const std::string& cause);

/// Refuses a negative extent, too many axes, and more than `most` elements.
void check_shape(const Shape& shape, std::int64_t most = most_elements);

std::int64_t volume_of(std::span<const std::int64_t> shape);
Shape row_major_strides(const Shape& shape);
Shape plus(Shape first, const Shape& second);
/// With `filler` put in front until it has `rank` axes.
Shape padded(Shape shape, std::size_t rank, std::int64_t filler = 1);
/// Refuses shapes that do not broadcast.
Shape broadcast(const Shape& first, const Shape& second);

/// The strides under which the same elements, in the same order, have the shape `to`; if any.
std::optional<Shape> reshaped_strides(const Shape& from, const Shape& strides, const Shape& to);

/// As in `7x13x200`, or `scalar`.
std::string describe(const Shape& shape);
Shape parse_shape(const std::string& text);

constexpr std::int64_t divide_up(std::int64_t count, std::int64_t by) {
  return count == 0 ? 0 : ((count - 1) / by) + 1;
}
constexpr std::int64_t round_up(std::int64_t count, std::int64_t to) {
  return divide_up(count, to) * to;
}

struct Box {
  Shape offset;
  Shape shape;

  [[nodiscard]] bool contains(const Box& other) const;
};

/// Whether no two overlap. It may say no for boxes that interlock so that no straight cut parts
/// them.
bool are_apart(std::vector<Box> boxes);

/// Calls `visit(box)` for each tile, the last axis fastest. Those at the edges are cut short.
template <class Visit>
void for_each_tile(const Shape& shape, const Shape& tile, Visit visit) {
  if (volume_of(shape) == 0) return;
  Box box{Shape(shape.size()), tile};
  for (std::size_t axis = 1; axis > 0;) {
    for (std::size_t i = 0; i < shape.size(); ++i)
      box.shape[i] = std::min(tile[i], shape[i] - box.offset[i]);
    visit(std::as_const(box));
    for (axis = shape.size(); axis > 0; --axis) {
      box.offset[axis - 1] += box.shape[axis - 1];
      if (box.offset[axis - 1] < shape[axis - 1]) break;
      box.offset[axis - 1] = 0;
    }
  }
}

std::int64_t count_tiles(const Shape& shape, const Shape& tile);

}  // namespace plait::ir
