// A convolution is a matmul whose left operand has a row for each pixel: its *patch*, which is all
// that the window's taps see there.

#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/operators/operators.hpp"
#include "interfaces/graph/operators/sliding_window.hpp"
#include "interfaces/graph/panels.hpp"
#include "interfaces/graph/require.hpp"

namespace plait::operators {
namespace {

/// With so many, writing all patches out costs little beside the matmul. That then has its own
/// tiling, which its large weights need.
constexpr std::int64_t many_filters = 256;

/// Copies the patches of a loaded block. Neighbouring taps with no dilation are one run.
void store_patches(ir::Builder& build, const SlidingWindow& window, ir::TensorId loaded,
                   ir::TensorId patches, const ir::Box& block) {
  const SlidingWindow::Axis& across = window.axes[1];
  const std::int64_t together = across.dilation == 1 ? across.taps : 1;
  const Size run = build.form(loaded).shape[3] * together;
  build.loop(window.axes[0].taps, [&](const Size& row) {
    build.loop(across.taps / together, [&](const Size& column) {
      ir::Box place = block;
      place.offset[3] = ((row * (across.taps / together)) + column) * run;
      place.shape[3] = place.valid[3] = run;
      build.append({.inputs = {window.seen_by_tap(build, loaded, place, row, column)},
                    .outputs = {build.graph().add_window(patches, place)}});
    });
  });
}

void write_patches(ir::Builder& build, const SlidingWindow& window, ir::TensorId x,
                   ir::TensorId y) {
  const std::int64_t most_elements = build.is_for_host() ? 16384 : 4096;
  const ir::Form result = build.form(y);
  const Size channels = build.form(x).shape[3];
  const Size pixels = Size::max(most_elements / result.shape[3], build.is_for_host() ? 8 : 1);
  window.require_room(build);
  const Sizes shape = window.block(pixels, pixels, result.shape[3]);
  for_each_block(build, result, shape, [&](const ir::Box& block) {
    ir::Box seen = block;
    seen.offset[3] = 0;
    seen.shape[3] = seen.valid[3] = channels;
    const ir::TensorId loaded = window.load(build, x, seen, result.type, 0);
    store_patches(build, window, loaded, y, block);
  });
}

class Convolution {
 public:
  Convolution(const std::vector<ir::Form>& inputs, const ir::Invocation& call)
      : window(inputs[0], taps_of(inputs), call),
        relu(call.size("relu") != 0),
        groups(call.size("groups")),
        depth(inputs[1].shape.end()[-2]),
        filters(inputs[1].shape.back()) {
    ir::require_one_type(inputs);
    ir::require(ir::has_matmul(inputs[0].type), "it takes fp32, fp16 and bf16");
    ir::require(groups.is_constant() && groups.value() > 0,
                "groups is {}, but must be a number above 0", groups);
    ir::require(depth * groups == inputs[0].shape.back() && filters / groups * groups == filters,
                "a weight of {} in {} groups does not fit the {} channels of x",
                ir::describe(inputs[1].shape), groups, inputs[0].shape.back());
    for (const ir::Form& bias : std::span(inputs).subspan(2))
      ir::require(bias.shape == Sizes{filters}, "the bias has the shape {}, but needs {} elements",
                  ir::describe(bias.shape), filters);
  }

  SlidingWindow window;
  bool relu;
  Size groups;
  /// The channels of a group.
  Size depth;
  Size filters;

 private:
  static Sizes taps_of(const std::vector<ir::Form>& inputs) {
    ir::require(inputs.size() == 2 || inputs.size() == 3,
                "it takes x, a weight and perhaps a bias, not {} tensors", inputs.size());
    require_images(inputs[0]);
    const Sizes& weight = inputs[1].shape;
    ir::require(weight.size() == inputs[0].shape.size(),
                "the weight must be [the window's extents, channels / groups, filters], not {}",
                ir::describe(weight));
    for (const ir::Form& factor : std::span(inputs).subspan(1))
      ir::require(
          factor.valid.empty() && ir::is_constant(factor.shape) && ir::volume_of(factor.shape) != 0,
          "only x may be empty, batched, or have names in its shape");
    return {weight.begin(), weight.end() - 2};
  }
};

void compute_convolution(std::vector<ir::Array>& inputs, const ir::Invocation& call,
                         std::vector<ir::Array>& results) {
  const Convolution convolution(input_forms(inputs), call);
  const std::int64_t depth = convolution.depth.value();
  const std::int64_t in_a_group = (convolution.filters / convolution.groups).value();
  ir::for_each_index(results[0].valid, [&](const Shape& pixel) {
    const std::int64_t filter = pixel.back();
    double sum = inputs.size() == 3 ? inputs[2][{filter}].real : 0;
    convolution.window.for_each_tap(pixel, [&](Shape at, std::int64_t row, std::int64_t column) {
      for (std::int64_t channel = 0; channel < depth; ++channel) {
        at.back() = (filter / in_a_group * depth) + channel;
        sum += inputs[0][at].real * inputs[1][{row, column, channel, filter}].real;
      }
    });
    results[0][pixel].real = convolution.relu && sum < 0 ? 0 : sum;
  });
}

/// The three ways in which a convolution is spelt out.
class ConvolutionLowering {
 public:
  ConvolutionLowering(ir::Builder& build, const ir::Operation& operation, Convolution convolution)
      : build_(build),
        own_(std::move(convolution)),
        weight_(
            build.reshape(operation.inputs[1], {own_.depth * own_.window.taps(), own_.filters})) {
    if (operation.inputs.size() == 3) bias_ = operation.inputs[2];
  }

  void write(ir::TensorId x, ir::TensorId y) {
    if (own_.depth == 1 && own_.filters == own_.groups) return weigh_each_channel(x, y);
    const bool is_one_matmul = own_.groups == 1 && (is_pointwise() || !build_.is_for_host() ||
                                                    ir::at_least(own_.filters, many_filters));
    is_one_matmul ? multiply_all_patches(x, y) : multiply_block_by_block(x, y);
  }

 private:
  [[nodiscard]] bool is_pointwise() const {
    const SlidingWindow& window = own_.window;
    return window.taps() == 1 && !window.is_padded() &&
           window.axes[0].stride * window.axes[1].stride == 1;
  }

  /// For each row of taps, a batch of products: one for each row of pixels and each channel.
  void weigh_each_channel(ir::TensorId x, ir::TensorId y) {
    ir::Graph& graph = build_.graph();
    const SlidingWindow& window = own_.window;
    const SlidingWindow::Axis& across = window.axes[1];
    const Sizes shape = window.block_of_channels();
    window.require_room(build_);
    for_each_block(build_, build_.form(y), shape, [&](const ir::Box& block) {
      const Size& channels = shape[3];
      // With the channels as the last axis of the batch.
      const auto by_channel = [&](ir::TensorId tile, const Size& offset, Sizes extents,
                                  Sizes strides) {
        extents.insert(extents.begin() + 1, channels);
        strides.insert(strides.begin() + 1, 1);
        Sizes valid = extents;
        valid[1] = block.valid[3];
        return add_alias(graph, ir::Form{DataType::fp32, extents, valid}.simplify(),
                         {graph.root_of(tile), offset, strides, true});
      };
      const ir::TensorId loaded = window.load(build_, x, block, DataType::fp32, 0);
      const ir::TensorId weight = build_.cast(
          graph.add_window(
              weight_,
              {{0, block.offset[3]}, {window.taps(), channels}, {window.taps(), block.valid[3]}}),
          DataType::fp32);
      const ir::TensorId sums =
          build_.tile(ir::Form{DataType::fp32, shape, block.valid}.simplify());
      const Size line = build_.form(loaded).shape[2] * channels;
      build_.loop(window.axes[0].taps, [&](const Size& row) {
        const SlidingWindow::Axis& down = window.axes[0];
        build_.append({.kind = ir::Kind::multiply_add,
                       .inputs = {by_channel(loaded, row * down.dilation * line,
                                             {shape[1], shape[2], across.taps},
                                             {line * down.stride, channels * across.stride,
                                              channels * across.dilation}),
                                  by_channel(weight, row * across.taps * channels,
                                             {1, across.taps, 1}, {0, channels, 1})},
                       .outputs = {by_channel(sums, 0, {shape[1], shape[2], 1},
                                              {shape[2] * channels, channels, 1})},
                       .sizes = {row}});
      });
      store_sums(build_, sums, bias_, own_.relu, y, block);
    });
  }

  void multiply_all_patches(ir::TensorId x, ir::TensorId y) {
    ir::TensorId patches = x;
    if (!is_pointwise()) {
      ir::Form form = build_.form(y).spell_out();
      form.shape[3] = form.valid[3] = own_.depth * own_.window.taps();
      patches = build_.intermediate(form.simplify());
      write_patches(build_, own_.window, x, patches);
    }
    const Sizes shape = build_.form(patches).shape;
    const ir::TensorId rows = build_.reshape(patches, {shape[0] * shape[1] * shape[2], shape[3]});
    ir::TensorId sums =
        build_.add({.kind = ir::Kind::matmul, .inputs = {rows, weight_}}, ir::Form{DataType::fp32});
    if (bias_) sums = build_.map(Elementwise::add, {sums, build_.wide(*bias_)});
    build_.give(y, own_.relu ? build_.map(Elementwise::relu, {sums}) : sums);
  }

  /// The weight of each group in turn, as `packed_matmul` takes it.
  ir::TensorId in_panels(const Size& length, const Size& filters) {
    const Size panels = ir::count_steps(filters, ir::panel_width);
    ir::TensorId whole = build_.reshape(build_.wide(weight_), {length, own_.groups, filters});
    if (filters != panels * ir::panel_width) {
      const ir::TensorId zeros =
          build_.zeros({DataType::fp32, {length, own_.groups, panels * ir::panel_width}});
      build_.store(zeros, whole);
      whole = zeros;
    }
    whole = build_.reshape(whole, {length, own_.groups * panels, ir::panel_width});
    return build_.cast(
        build_.add({.kind = ir::Kind::transpose, .inputs = {whole}, .axes = {1, 0, 2}}),
        DataType::fp32);
  }

  /// The patches of a block never leave the cache. A block has the filters of one group.
  void multiply_block_by_block(ir::TensorId x, ir::TensorId y) {
    const SlidingWindow& window = own_.window;
    const Size length = own_.depth * window.taps();
    const Size filters = own_.filters / own_.groups;
    const Size pixels = build_.is_for_host() ? ir::clamp(65536 / length, 56, 448) : 16;
    const Sizes shape = window.block(pixels, window.axes[0].extent == 1 ? pixels : 32, filters);
    const ir::TensorId weight = in_panels(length, filters);
    const Size panels = ir::count_steps(filters, ir::panel_width);
    window.require_room(build_);
    for_each_block(build_, build_.form(y), shape, [&](const ir::Box& block) {
      ir::Box seen = block;
      const Size group = block.offset[3] / filters;
      seen.offset[3] = group * own_.depth;
      seen.shape[3] = seen.valid[3] = own_.depth;
      const ir::TensorId loaded = window.load(build_, x, seen, DataType::fp32, 0);
      const Sizes all{1, shape[1], shape[2], length};
      const ir::TensorId patches = build_.tile({DataType::fp32, all});
      store_patches(build_, window, loaded, patches, {Sizes(4), all, all});
      const ir::TensorId sums = build_.tile({DataType::fp32, {shape[1] * shape[2], filters}});
      multiply_by_panels(build_,
                         restride(build_, patches, {shape[1] * shape[2], length}, {length, 1}),
                         build_.graph().add_window(
                             weight, {{group * panels, 0, 0}, {panels, length, ir::panel_width}}),
                         sums);
      store_sums(build_, restride(build_, sums, shape, ir::row_major_strides(shape)), bias_,
                 own_.relu, y, block);
    });
  }

  ir::Builder& build_;
  Convolution own_;
  /// With a row for each element of a patch.
  ir::TensorId weight_;
  std::optional<ir::TensorId> bias_;
};

void lower_convolution(ir::Builder& build, const ir::Operation& operation) {
  ConvolutionLowering lowering(build, operation, {input_forms(build, operation), *operation.call});
  on_images(build, operation, [&](ir::TensorId x, ir::TensorId y) { lowering.write(x, y); });
}

std::vector<ir::Form> infer_patches(const std::vector<ir::Form>& inputs,
                                    const ir::Invocation& call) {
  const SlidingWindow window(inputs[0], call.sizes("window"), call);
  return {window.result(inputs[0].shape.back() * window.taps())};
}

void compute_patches(std::vector<ir::Array>& inputs, const ir::Invocation& call,
                     std::vector<ir::Array>& results) {
  const SlidingWindow window({inputs[0].type, inputs[0].shape}, call.sizes("window"), call);
  const std::int64_t channels = inputs[0].shape.back();
  Shape pixels = results[0].valid;
  pixels.back() = channels;
  ir::for_each_index(pixels, [&](const Shape& pixel) {
    window.for_each_tap(pixel, [&](const Shape& at, std::int64_t row, std::int64_t column) {
      Shape place = pixel;
      place.back() += ((row * window.axes[1].taps) + column) * channels;
      results[0][place] = inputs[0][at];
    });
  });
}

void lower_patches(ir::Builder& build, const ir::Operation& operation) {
  const ir::Invocation& call = *operation.call;
  const SlidingWindow window(build.form(operation.inputs[0]), call.sizes("window"), call);
  on_images(build, operation,
            [&](ir::TensorId x, ir::TensorId y) { write_patches(build, window, x, y); });
}

}  // namespace

Operator convolution() {
  using enum DataType;
  return {.name = "convolution",
          .help =
              "Of channels-last x, a weight [height, width, channels / groups, filters], and "
              "perhaps a bias. With one axis less in x and the weight, it is 1-d.",
          .inputs = {"x", "weight", "bias"},
          .repeats = true,
          .attributes = SlidingWindow::parameters(
              {{.name = "groups", .usual = 1}, {.name = "relu", .usual = 0}}),
          .infer =
              [](const std::vector<ir::Form>& inputs, const ir::Invocation& call) {
                const Convolution convolution(inputs, call);
                return std::vector{convolution.window.result(convolution.filters)};
              },
          .reference = compute_convolution,
          .lower = lower_convolution,
          .examples = {
              {{{fp32, {2, Size("height") + 1, 5, 4}}, {fp32, {3, 2, 2, 6}}, {fp32, {6}}},
               {{"stride", 2}, {"padding", 1}, {"groups", 2}, {"relu", 1}}},
              {{{fp32, {"images", 9, 3}}, {fp32, {3, 1, 3}}}, {{"dilation", 2}, {"groups", 3}}}}};
}

Operator patches() {
  return {
      .name = "patches",
      .help = "For each place of a window on channels-last data, all that it covers in one row.",
      .inputs = {"x"},
      .attributes = SlidingWindow::parameters({{"window", Operator::Parameter::Kind::sizes}}),
      .infer = infer_patches,
      .reference = compute_patches,
      .lower = lower_patches,
      .examples = {{{{DataType::fp16, {40, 3, 2, 3}, {"batch", 3, 2, 3}}},
                    {{"window", Sizes{2, 3}}, {"stride", Sizes{2, 1}}, {"padding", 1}}}}};
}

}  // namespace plait::operators
