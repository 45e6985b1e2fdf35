#include "interfaces/graph/shape.hpp"

#include <fmt/format.h>

#include <charconv>
#include <functional>
#include <numeric>

#include "interfaces/host/text.hpp"

namespace plait::ir {
namespace {

/// Cuts the boxes into runs that do not overlap along `axis`, and goes on in each with the next
/// axis.
bool part(std::span<Box> boxes, std::size_t axis, std::size_t tried, int depth) {
  const std::size_t rank = boxes[0].shape.size();
  if (boxes.size() == 1) return true;
  if (tried == rank || depth > 64) return false;
  std::ranges::sort(boxes, {}, [axis](const Box& box) { return box.offset[axis]; });
  for (std::size_t first = 0, last = 0; first < boxes.size(); first = last) {
    std::int64_t end = boxes[first].offset[axis] + 1;
    for (; last < boxes.size() && boxes[last].offset[axis] < end; ++last)
      end = std::max(end, boxes[last].offset[axis] + boxes[last].shape[axis]);
    const bool was_cut = last - first < boxes.size();
    if (!part(boxes.subspan(first, last - first), (axis + 1) % rank, was_cut ? 1 : tried + 1,
              depth + 1))
      return false;
  }
  return true;
}

}  // namespace

void refuse(const std::string& cause) { throw Error(ErrorKind::invalid_argument, cause); }

void check_shape(const Shape& shape, std::int64_t most) {
  if (shape.size() > most_axes)
    refuse(fmt::format("a shape has {} axes, but at most {} are allowed", shape.size(), most_axes));
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0) refuse(fmt::format("the shape {} has a negative extent", describe(shape)));
    if (extent > most / count)
      refuse(fmt::format("the shape {} has more than {} elements", describe(shape), most));
    count *= std::max<std::int64_t>(extent, 1);
  }
}

std::int64_t volume_of(std::span<const std::int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), std::int64_t{1},
                      std::multiplies());
  return strides;
}

Shape plus(Shape first, const Shape& second) {
  for (std::size_t axis = 0; axis < second.size(); ++axis) first[axis] += second[axis];
  return first;
}

Shape padded(Shape shape, std::size_t rank, std::int64_t filler) {
  shape.insert(shape.begin(), rank - std::min(rank, shape.size()), filler);
  return shape;
}

Shape broadcast(const Shape& first, const Shape& second) {
  Shape result = padded(first, second.size());
  const Shape other = padded(second, first.size());
  for (std::size_t axis = 0; axis < result.size(); ++axis) {
    if (result[axis] == 1) result[axis] = other[axis];
    if (other[axis] != 1 && other[axis] != result[axis])
      refuse(
          fmt::format("the shapes {} and {} do not broadcast", describe(first), describe(second)));
  }
  return result;
}

// From the last axis on, new axes are cut from runs of old ones whose elements are evenly spaced.
std::optional<Shape> reshaped_strides(const Shape& from, const Shape& strides, const Shape& to) {
  if (volume_of(from) == 0) return Shape(to.size());
  Shape result(to.size());
  std::size_t old_axis = from.size();
  std::int64_t left = 1;  // Of the current run.
  std::int64_t stride = 1;
  for (std::size_t axis = to.size(); axis-- > 0;) {
    while (left % to[axis] != 0) {
      if (from[--old_axis] == 1) continue;
      if (left == 1) stride = strides[old_axis];
      if (left != 1 && strides[old_axis] != stride * left) return std::nullopt;
      left *= from[old_axis];
    }
    result[axis] = to[axis] == 1 ? 0 : stride;
    stride *= to[axis];
    left /= to[axis];
  }
  return result;
}

std::string describe(const Shape& shape) {
  return shape.empty() ? "scalar" : fmt::to_string(fmt::join(shape, "x"));
}

Shape parse_shape(const std::string& text) {
  const std::string plain = lower_case(without_spaces(text));
  Shape shape;
  if (plain == "scalar") return shape;
  const char* const end = plain.data() + plain.size();
  for (const char* at = plain.data();;) {
    const auto [next, error] = std::from_chars(at, end, shape.emplace_back());
    if (error == std::errc::result_out_of_range)
      refuse(fmt::format("an extent of \"{}\" is past int64", text));
    if (error != std::errc() || (next != end && *next != 'x'))
      refuse(fmt::format("\"{}\" is no shape; write it as 7x13x200, or scalar", text));
    if (next == end) return shape;
    at = next + 1;
  }
}

bool Box::contains(const Box& other) const {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (other.offset[axis] < offset[axis] ||
        other.offset[axis] + other.shape[axis] > offset[axis] + shape[axis])
      return false;
  }
  return true;
}

bool are_apart(std::vector<Box> boxes) {
  std::erase_if(boxes, [](const Box& box) { return volume_of(box.shape) == 0; });
  return boxes.empty() || part(boxes, 0, 0, 0);
}

std::int64_t count_tiles(const Shape& shape, const Shape& tile) {
  std::int64_t count = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    count *= divide_up(shape[axis], tile[axis]);
  return count;
}

}  // namespace plait::ir
