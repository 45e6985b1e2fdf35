#include <cmath>

#include "interfaces/graph/operators/operators.hpp"
#include "interfaces/graph/operators/sliding_window.hpp"
#include "interfaces/graph/require.hpp"

namespace plait::operators {
namespace {

constexpr auto list_of_sizes = Operator::Parameter::Kind::sizes;

SlidingWindow pooling_window(const ir::Form& x, const ir::Invocation& call) {
  return {x, call.sizes("window"), call};
}

std::vector<ir::Form> infer_pooling(const std::vector<ir::Form>& inputs,
                                    const ir::Invocation& call) {
  const SlidingWindow window = pooling_window(inputs[0], call);
  for (const SlidingWindow::Axis& axis : window.axes) {
    const std::int64_t padding = std::max(axis.before, axis.after);
    ir::require(padding < axis.span(1).value(),
                "its padding of {} must be less than the {} elements that its window spans",
                padding, axis.span(1));
  }
  return {window.result(inputs[0].shape.back())};
}

void compute_max_pool(std::vector<ir::Array>& inputs, const ir::Invocation& call,
                      std::vector<ir::Array>& results) {
  const SlidingWindow window = pooling_window({inputs[0].type, inputs[0].shape}, call);
  ir::for_each_index(results[0].valid, [&](const Shape& pixel) {
    double& largest = results[0][pixel].real = -HUGE_VAL;
    window.for_each_tap(pixel, [&](const Shape& at, std::int64_t, std::int64_t) {
      if (const double seen = inputs[0][at].real; seen > largest || std::isnan(seen))
        largest = seen;
    });
  });
}

void compute_average_pool(std::vector<ir::Array>& inputs, const ir::Invocation& call,
                          std::vector<ir::Array>& results) {
  const SlidingWindow window = pooling_window({inputs[0].type, inputs[0].shape}, call);
  ir::for_each_index(results[0].valid, [&](const Shape& pixel) {
    double sum = 0;
    std::int64_t count = 0;
    window.for_each_tap(pixel, [&](const Shape& at, std::int64_t, std::int64_t) {
      sum += inputs[0][at].real;
      ++count;
    });
    results[0][pixel].real =
        sum / static_cast<double>(call.size("counts_padding") != 0 ? window.taps() : count);
  });
}

/// How many taps lie in the input, for each pixel of a block along axis 1 or 2.
ir::TensorId count_inner_taps(ir::Builder& build, const SlidingWindow& window, const ir::Box& block,
                              std::size_t along, DataType type) {
  using enum Elementwise;
  const SlidingWindow::Axis& axis = window.axes[along - 1];
  const auto places = [&](const Size& tap) {
    const Size first = (block.offset[along] * axis.stride) - axis.before + tap;
    return build.add({.kind = ir::Kind::iota, .sizes = {first, axis.stride}},
                     ir::Form{DataType::int64, {block.shape[along]}});
  };
  const ir::TensorId first = build.map(relu, {places(0)});
  const ir::TensorId end = build.map(min, {places(axis.taps), build.size(first, axis.extent)});
  Sizes shape(4 - along, 1);
  shape[0] = block.shape[along];
  return build.reshape(build.cast(build.map(sub, {end, first}), type), shape);
}

template <Elementwise Function>
void lower_pooling(ir::Builder& build, const ir::Operation& pooling) {
  constexpr bool averages = Function == Elementwise::add;
  const SlidingWindow window = pooling_window(build.form(pooling.inputs[0]), *pooling.call);
  const double neutral = averages ? 0 : -HUGE_VAL;
  const DataType type = window.input.type == DataType::fp64 ? DataType::fp64 : DataType::fp32;
  const auto divisor = [&](ir::TensorId total, const ir::Box& block) {
    if (!window.is_padded() || pooling.call->size("counts_padding") != 0)
      return build.size(total, window.taps());
    return build.map(Elementwise::mul, {count_inner_taps(build, window, block, 1, type),
                                        count_inner_taps(build, window, block, 2, type)});
  };
  window.require_room(build);
  on_images(build, pooling, [&](ir::TensorId x, ir::TensorId y) {
    for_each_block(build, build.form(y), window.block_of_channels(), [&](const ir::Box& block) {
      const ir::TensorId loaded = window.load(build, x, block, type, neutral);
      ir::TensorId total = build.cast(window.seen_by_tap(build, loaded, block, 0, 0), type);
      build.loop(window.taps() - 1, [&](const Size& trip) {
        const std::int64_t columns = window.axes[1].taps;
        const ir::TensorId seen =
            window.seen_by_tap(build, loaded, block, (trip + 1) / columns, (trip + 1) % columns);
        build.append({.inputs = {total, seen}, .outputs = {total}, .function = Function});
      });
      if (averages) total = build.map(Elementwise::div, {total, divisor(total, block)});
      store_sums(build, total, {}, false, y, block);
    });
  });
}

std::vector<ir::Form> infer_adaptive_pool(const std::vector<ir::Form>& inputs,
                                          const ir::Invocation& call) {
  require_images(inputs[0]);
  const Sizes& size = call.sizes("size");
  ir::Form result{inputs[0].type, inputs[0].shape};
  const std::size_t axes = result.shape.size() - 2;
  ir::require(size.size() == 1 || size.size() == axes,
              "its size has {} numbers, but it pools along {} axes", size.size(), axes);
  for (std::size_t i = 0; i < axes; ++i) result.shape[1 + i] = size[i % size.size()];
  result.spell_out().valid[0] = inputs[0].extent(0);
  return {result};
}

/// The part of `x` whose mean is this pixel of `y`. Its shape holds that of any pixel.
ir::Box adaptive_part(const Sizes& x, const Sizes& y, ir::Box pixel) {
  for (std::size_t axis = 1; axis + 1 < x.size(); ++axis) {
    const Size end = ir::count_steps((pixel.offset[axis] + 1) * x[axis], y[axis]);
    pixel.offset[axis] = pixel.offset[axis] * x[axis] / y[axis];
    pixel.valid[axis] = end - pixel.offset[axis];
    pixel.shape[axis] = Size::min(ir::count_steps(x[axis], y[axis]) + 1, x[axis]);
  }
  return pixel;
}

void compute_adaptive_pool(std::vector<ir::Array>& inputs, const ir::Invocation& /*call*/,
                           std::vector<ir::Array>& results) {
  ir::for_each_index(results[0].valid, [&](const Shape& pixel) {
    const Sizes ones(pixel.size(), 1);
    const ir::Box part = adaptive_part(inputs[0].shape, results[0].shape, {pixel, ones, ones});
    const Shape first = ir::values_of(part.offset);
    const Shape extents = ir::values_of(part.valid);
    double sum = 0;
    ir::for_each_index(extents,
                       [&](const Shape& at) { sum += inputs[0][ir::plus(at, first)].real; });
    results[0][pixel].real = sum / static_cast<double>(ir::volume_of(extents));
  });
}

void lower_adaptive_pool(ir::Builder& build, const ir::Operation& pooling) {
  constexpr std::int64_t most_channels = 256;
  on_images(build, pooling, [&](ir::TensorId x, ir::TensorId y) {
    const ir::Form result = build.form(y);
    const Sizes shape{1, 1, 1, ir::clamp(result.shape[3], 1, most_channels)};
    for_each_block(build, result, shape, [&](const ir::Box& block) {
      const ir::Box part = adaptive_part(build.form(x).shape, result.shape, block);
      const ir::TensorId seen = build.wide(build.graph().add_window(x, part));
      build.store(build.graph().add_window(y, block), build.mean(seen, {1, 2}));
    });
  });
}

}  // namespace

Operator max_pool() {
  return {.name = "max_pool",
          .help = "The largest element in each place of a window, on channels-last data.",
          .inputs = {"x"},
          .attributes = SlidingWindow::parameters({{"window", list_of_sizes}}),
          .infer = infer_pooling,
          .reference = compute_max_pool,
          .lower = lower_pooling<Elementwise::max>,
          .examples = {{{{DataType::fp32, {2, Size("height") + 1, 7, 3}}},
                        {{"window", 3}, {"stride", 2}, {"padding", 1}}}}};
}

Operator average_pool() {
  constexpr auto list = list_of_sizes;
  return {.name = "average_pool",
          .help = "The mean in each place of a window, on channels-last data.",
          .inputs = {"x"},
          .attributes = {{"window", list},
                         {"stride", list, Sizes{1}},
                         {"padding", list, Sizes(1)},
                         {.name = "counts_padding", .usual = 1}},
          .infer = infer_pooling,
          .reference = compute_average_pool,
          .lower = lower_pooling<Elementwise::add>,
          .examples = {{{{DataType::bf16, {"images", 9, 3}}},
                        {{"window", 3}, {"padding", Sizes{1, 2}}, {"counts_padding", 0}}}}};
}

Operator adaptive_average_pool() {
  return {.name = "adaptive_average_pool",
          .help = "Cuts channels-last data into so many parts, and gives the mean of each.",
          .inputs = {"x"},
          .attributes = {{"size", list_of_sizes}},
          .infer = infer_adaptive_pool,
          .reference = compute_adaptive_pool,
          .lower = lower_adaptive_pool,
          .examples = {{{{DataType::fp32, {"images", 5, 7, 3}}}, {{"size", Sizes{2, 3}}}}}};
}

}  // namespace plait::operators
