#include "interfaces/graph/operators/sliding_window.hpp"

#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/operators/operators.hpp"
#include "interfaces/graph/require.hpp"

namespace plait::operators {
namespace {

constexpr std::int64_t most_window_number = std::int64_t{1} << 20U;

/// One number serves all `count` places, and so does one for each axis.
Shape numbers_for(const Sizes& given, std::string_view name, std::size_t axes, std::size_t count,
                  std::int64_t least) {
  ir::require(given.size() == 1 || given.size() == axes || given.size() == count,
              "its {} has {} numbers, but the window slides along {} axes", name, given.size(),
              axes);
  Shape numbers;
  for (std::size_t place = 0; place < count; ++place) {
    const Size& number = given[place % given.size()];
    ir::require(
        number.is_constant() && number.value() >= least && number.value() <= most_window_number,
        "its {} has {}, but needs numbers from {} to {}", name, number, least, most_window_number);
    numbers.push_back(number.value());
  }
  return numbers;
}

std::string lack_of_room(const SlidingWindow::Axis& axis) {
  return fmt::format("a window that spans {} must fit into {} elements and a padding of {}",
                     axis.span(1), axis.extent, axis.before + axis.after);
}

ir::Form with_height(ir::Form form) {
  form.shape.insert(form.shape.begin() + 1, 1);
  if (!form.valid.empty()) form.valid.insert(form.valid.begin() + 1, 1);
  return form;
}

Size even_part(const Size& extent, const Size& most) {
  return ir::clamp(ir::count_steps(extent, ir::count_steps(extent, most)), 1, most);
}

}  // namespace

void require_images(const ir::Form& x) {
  ir::require_floats(x);
  ir::require(x.shape.size() == 3 || x.shape.size() == 4,
              "it takes [batch, height, width, channels] or [batch, width, channels], not {}",
              ir::describe(x.shape));
  for (std::size_t axis = 1; axis < x.shape.size(); ++axis)
    ir::require(x.is_full(axis), "only its first axis may be cut short, not axis {}", axis);
}

std::vector<Operator::Parameter> SlidingWindow::parameters(std::vector<Operator::Parameter> own) {
  constexpr auto list = Operator::Parameter::Kind::sizes;
  own.insert(
      own.end(),
      {{"stride", list, Sizes{1}}, {"padding", list, Sizes(1)}, {"dilation", list, Sizes{1}}});
  return own;
}

SlidingWindow::SlidingWindow(ir::Form x, const Sizes& taps, const ir::Invocation& call)
    : input(std::move(x)) {
  require_images(input);
  const std::size_t count = input.shape.size() - 2;
  const auto attribute = [&](std::string_view name, std::size_t places, std::int64_t least) {
    return call.attributes.contains(name)
               ? numbers_for(call.sizes(name), name, count, places, least)
               : Shape(places, least);
  };
  const Shape all_taps = numbers_for(taps, "window", count, count, 1);
  const Shape strides = attribute("stride", count, 1);
  const Shape dilations = attribute("dilation", count, 1);
  const Shape padding = attribute("padding", 2 * count, 0);
  for (std::size_t i = 0; i < count; ++i) {
    Axis& axis = axes[2 - count + i];
    axis = {input.shape[1 + i], all_taps[i], strides[i],
            dilations[i],       padding[i],  padding[count + i]};
    if (ir::at_least(0, axis.pixels())) ir::refuse(lack_of_room(axis));
  }
}

bool SlidingWindow::is_padded() const {
  return std::ranges::any_of(axes, [](const Axis& axis) { return axis.before + axis.after > 0; });
}

ir::Form SlidingWindow::result(const Size& channels) const {
  ir::Form form{input.type, {input.shape[0], axes[0].pixels(), axes[1].pixels(), channels}};
  if (input.shape.size() == 3) form.shape.erase(form.shape.begin() + 1);
  form.spell_out().valid[0] = input.extent(0);
  return form.simplify();
}

void SlidingWindow::for_each_tap(const Shape& pixel, const TapVisitor& visit) const {
  const auto& [down, across] = axes;
  const bool has_rows = pixel.size() == 4;
  Shape at = pixel;
  for (std::int64_t row = 0; row < down.taps; ++row) {
    if (has_rows) at[1] = (pixel[1] * down.stride) + (row * down.dilation) - down.before;
    if (has_rows && (at[1] < 0 || at[1] >= down.extent.value())) continue;
    for (std::int64_t column = 0; column < across.taps; ++column) {
      std::int64_t& place = at.end()[-2];
      place = (pixel.end()[-2] * across.stride) + (column * across.dilation) - across.before;
      if (place >= 0 && place < across.extent.value()) visit(at, row, column);
    }
  }
}

void SlidingWindow::require_room(ir::Builder& build) const {
  for (const Axis& axis : axes) build.require(axis.pixels() - 1, lack_of_room(axis));
}

Sizes SlidingWindow::block(const Size& most_pixels, const Size& most_columns,
                           const Size& channels) const {
  const Size columns = even_part(axes[1].pixels(), Size::min(most_pixels, most_columns));
  return {1, even_part(axes[0].pixels(), most_pixels / columns), columns, channels};
}

Sizes SlidingWindow::block_of_channels() const {
  constexpr std::int64_t most_elements = 6144;
  constexpr std::int64_t most_channels = 192;
  constexpr std::int64_t most_columns = 16;
  constexpr std::int64_t vector = 16;
  const Size& all = input.shape.back();
  const Size most = all.is_constant()
                        ? ir::count_steps(even_part(all, most_channels), vector) * vector
                        : most_channels;
  const Size channels = ir::clamp(all, 1, most);
  return block(most_elements / (all.is_constant() ? channels : most), most_columns, channels);
}

ir::TensorId SlidingWindow::load(ir::Builder& build, ir::TensorId images, const ir::Box& block,
                                 DataType type, double padding) const {
  ir::Graph& graph = build.graph();
  const Sizes shape{1, axes[0].span(block.shape[1]), axes[1].span(block.shape[2]), block.shape[3]};
  const Sizes valid{1, shape[1], shape[2], block.valid[3]};
  const ir::TensorId tile = build.tile(ir::Form{type, shape, valid}.simplify());
  const ir::TensorId filler = build.number(tile, padding);
  ir::Box from{block.offset, shape, valid};
  ir::Box to{Sizes(4), shape, valid};
  for (std::size_t i = 1; i <= 2; ++i) {
    const auto fill = [&](const Size& first, const Size& end) {
      ir::Box margin{Sizes(4), shape, valid};
      margin.offset[i] = first;
      margin.valid[i] = end - first;
      if (ir::at_least(first, end)) return;
      build.append({.kind = ir::Kind::expand,
                    .inputs = {filler},
                    .outputs = {graph.add_window(tile, margin)}});
    };
    const Axis& axis = axes[i - 1];
    const Size start = (block.offset[i] * axis.stride) - axis.before;
    const Size end = ir::clamp(axis.extent - start, 0, shape[i]);
    from.offset[i] = Size::max(start, 0);
    to.offset[i] = ir::clamp(-start, 0, shape[i]);
    from.valid[i] = to.valid[i] = end - to.offset[i];
    fill(0, to.offset[i]);
    fill(end, shape[i]);
  }
  build.append(
      {.inputs = {graph.add_window(images, from)}, .outputs = {graph.add_window(tile, to)}});
  return tile;
}

ir::TensorId SlidingWindow::seen_by_tap(ir::Builder& build, ir::TensorId loaded,
                                        const ir::Box& block, const Size& row,
                                        const Size& column) const {
  ir::Graph& graph = build.graph();
  const auto& [down, across] = axes;
  const Sizes steps = ir::row_major_strides(build.form(loaded).shape);
  return add_alias(
      graph, ir::Form{graph.type_of(loaded), block.shape, block.valid}.simplify(),
      {.root = graph.root_of(loaded),
       .offset = (row * down.dilation * steps[1]) + (column * across.dilation * steps[2]),
       .strides = {0, steps[1] * down.stride, steps[2] * across.stride, 1},
       .is_window = true});
}

void on_images(ir::Builder& build, const ir::Operation& operation,
               const std::function<void(ir::TensorId x, ir::TensorId y)>& write) {
  const ir::TensorId x = operation.inputs[0];
  if (build.form(x).shape.size() == 4) return write(x, operation.output());
  const ir::TensorId y = build.intermediate(with_height(build.form(operation.output())));
  write(build.reshape(x, with_height(build.form(x)).shape), y);
  build.give(operation.output(), y);
}

void for_each_block(ir::Builder& build, const ir::Form& whole, const Sizes& block,
                    const std::function<void(const ir::Box&)>& body) {
  if (ir::volume_of(whole.shape) == 0) return;
  Sizes grid;
  for (std::size_t axis = 0; axis < block.size(); ++axis)
    grid.push_back(ir::count_steps(whole.count(axis), block[axis]));
  build.kernel(grid, [&](const Sizes& point) {
    ir::Box box{{}, block, block};
    for (std::size_t axis = 0; axis < block.size(); ++axis) {
      box.offset.push_back(grid[axis] == 1 ? 0 : point[axis] * block[axis]);
      if (grid[axis] * block[axis] != whole.count(axis))
        box.valid[axis] = Size::min(whole.count(axis) - box.offset[axis], block[axis]);
    }
    body(box);
  });
}

ir::TensorId restride(ir::Builder& build, ir::TensorId own, const Sizes& shape,
                      const Sizes& strides) {
  ir::Graph& graph = build.graph();
  return add_alias(graph, {graph.type_of(own), shape}, {graph.root_of(own), 0, strides});
}

void store_sums(ir::Builder& build, ir::TensorId sums, std::optional<ir::TensorId> bias, bool relu,
                ir::TensorId y, const ir::Box& block) {
  ir::Graph& graph = build.graph();
  ir::Operation last{.inputs = {sums}};
  if (bias) {
    const ir::Box part{{block.offset[3]}, {block.shape[3]}, {block.valid[3]}};
    last = {.inputs = {sums, build.wide(graph.add_window(*bias, part))},
            .function = Elementwise::add};
  }
  if (relu) last = {.inputs = {bias ? build.add(last) : sums}, .function = Elementwise::relu};
  if (graph.type_of(y) != graph.type_of(sums) && (bias || relu))
    last = {.inputs = {build.add(last)}};
  last.outputs = {graph.add_window(y, block)};
  build.append(last);
}

std::vector<ir::Form> input_forms(const ir::Builder& build, const ir::Operation& operation) {
  std::vector<ir::Form> forms;
  forms.reserve(operation.inputs.size());
  for (const ir::TensorId input : operation.inputs) forms.push_back(build.form(input));
  return forms;
}

std::vector<ir::Form> input_forms(const std::vector<ir::Array>& inputs) {
  std::vector<ir::Form> forms;
  forms.reserve(inputs.size());
  for (const ir::Array& input : inputs) forms.push_back({input.type, input.shape});
  return forms;
}

void multiply_by_panels(ir::Builder& build, ir::TensorId rows, ir::TensorId panels,
                        ir::TensorId sums) {
  const Attributes attributes{{"columns", build.form(sums).shape.back()}};
  build.append({.kind = ir::Kind::call,
                .inputs = {rows, panels},
                .outputs = {sums},
                .call = std::make_shared<const ir::Invocation>(
                    std::make_shared<const Operator>(packed_matmul()), attributes)});
}

}  // namespace plait::operators
