#include "interfaces/graph/shape.hpp"

#include <charconv>
#include <functional>
#include <numeric>

#include "interfaces/graph/require.hpp"
#include "interfaces/host/text.hpp"

namespace plait::ir {
namespace {

/// Cuts the boxes into runs that do not overlap along `axis`, and goes on in each with the next
/// axis.
bool part(std::span<Box> boxes, std::size_t axis, std::size_t tried, int depth) {
  const std::size_t rank = boxes[0].shape.size();
  if (boxes.size() == 1) return true;
  if (tried == rank || depth > 64) return false;
  const auto start_of = [axis](const Box& box) { return box.offset[axis].value(); };
  std::ranges::sort(boxes, {}, start_of);
  for (std::size_t first = 0, last = 0; first < boxes.size(); first = last) {
    std::int64_t end = start_of(boxes[first]) + 1;
    for (; last < boxes.size() && start_of(boxes[last]) < end; ++last)
      end = std::max(end, start_of(boxes[last]) + boxes[last].shape[axis].value());
    const bool was_cut = last - first < boxes.size();
    if (!part(boxes.subspan(first, last - first), (axis + 1) % rank, was_cut ? 1 : tried + 1,
              depth + 1))
      return false;
  }
  return true;
}

/// Whether each box begins, along one axis, where those before it have ended.
bool follow_each_other(std::span<const Box> boxes) {
  for (std::size_t axis = 0; axis < boxes[0].shape.size(); ++axis) {
    const auto overlaps = [axis](const Box& first, const Box& next) {
      return !at_least(next.offset[axis], first.offset[axis] + first.shape[axis]);
    };
    if (std::ranges::adjacent_find(boxes, overlaps) == boxes.end()) return true;
  }
  return false;
}

}  // namespace

void refuse(const std::string& cause) { throw Error(ErrorKind::invalid_argument, cause); }

void check_shape(const Sizes& shape, std::int64_t most) {
  require(shape.size() <= most_axes, "a shape has {} axes, but at most {} are allowed",
          shape.size(), most_axes);
  std::int64_t count = 1;
  for (const Size& extent : shape) {
    const Range range = range_of(extent);
    if (range.most < 0) refuse(fmt::format("the shape {} has a negative extent", describe(shape)));
    if (range.least > most / count)
      refuse(fmt::format("the shape {} has more than {} elements", describe(shape), most));
    count *= std::max<std::int64_t>(range.least, 1);
  }
}

bool is_constant(std::span<const Size> sizes) {
  return std::ranges::all_of(sizes, &Size::is_constant);
}

std::int64_t volume_of(std::span<const std::int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

Size volume_of(std::span<const Size> shape) {
  return std::accumulate(shape.begin(), shape.end(), Size(1), std::multiplies());
}

template <class Extents>
Extents broadcast(const Extents& first, const Extents& second) {
  Extents result = padded(first, second.size());
  const Extents other = padded(second, first.size());
  for (std::size_t axis = 0; axis < result.size(); ++axis) {
    if (result[axis] == 1) result[axis] = other[axis];
    if (other[axis] == 1 || other[axis] == result[axis]) continue;
    refuse(fmt::format("the shapes {} and {} do not broadcast{}", describe(first), describe(second),
                       is_constant(Sizes{other[axis], result[axis]})
                           ? ""
                           : "; axes that must agree need the same name"));
  }
  return result;
}
template Shape broadcast(const Shape&, const Shape&);
template Sizes broadcast(const Sizes&, const Sizes&);

// From the last axis on, new axes are cut from runs of old ones whose elements are evenly spaced.
std::optional<Sizes> reshaped_strides(const Sizes& from, const Sizes& strides, const Sizes& to) {
  if (volume_of(from) == 0 || volume_of(to) == 0) return Sizes(to.size());
  Sizes result(to.size());
  std::size_t old_axis = from.size();
  Size left = 1;  // Of the current run.
  Size stride = 1;
  for (std::size_t axis = to.size(); axis-- > 0;) {
    while (old_axis > 0 && !exact_quotient(left, to[axis])) {
      if (from[--old_axis] == 1) continue;
      if (left == 1) stride = strides[old_axis];
      if (left != 1 && strides[old_axis] != stride * left) return std::nullopt;
      left = left * from[old_axis];
    }
    result[axis] = to[axis] == 1 ? 0 : stride;
    stride = stride * to[axis];
    left = left / to[axis];
  }
  return result;
}

std::string describe(const Sizes& shape) {
  if (!is_constant(shape)) return fmt::format("[{}]", fmt::join(shape, ", "));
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

bool is_surely_outside(const Box& box, const Sizes& shape) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Size& start = box.offset[axis];
    const bool is_cut_short = !box.valid.empty() && !at_least(box.valid[axis], box.shape[axis]);
    if (at_least(-1, start) || at_least(start, most_elements + 1) ||
        (!is_cut_short && !has_variable(start) &&
         at_least(start + box.shape[axis], shape[axis] + 1)))
      return true;
  }
  return false;
}

bool are_apart(std::vector<Box> boxes) {
  std::erase_if(boxes, [](const Box& box) { return volume_of(box.shape) == 0; });
  if (boxes.size() <= 1) return true;
  const auto is_fixed = [](const Box& box) {
    return is_constant(box.offset) && is_constant(box.shape);
  };
  return std::ranges::all_of(boxes, is_fixed) ? part(boxes, 0, 0, 0) : follow_each_other(boxes);
}

std::int64_t count_tiles(const Shape& shape, const Shape& tile) {
  std::int64_t count = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    count *= divide_up(shape[axis], tile[axis]);
  return count;
}

}  // namespace plait::ir
