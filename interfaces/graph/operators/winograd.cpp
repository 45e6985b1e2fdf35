// Winograd's convolution makes a square of m × m pixels from one of s × s with s² products for each
// channel and filter, where a window of r = s - m + 1 taps a side would need m² r².
//
//   square of the result = back · [ Σ over channels (into · square · intoᵀ) ⊙ weight ] · backᵀ
//
// So each of the s² *positions* has a matmul with a row for each square. The caller brings the two
// matrices, and the weight as it is after the transform that belongs to them.

#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/operators/operators.hpp"
#include "interfaces/graph/operators/sliding_window.hpp"
#include "interfaces/graph/panels.hpp"
#include "interfaces/graph/require.hpp"

namespace plait::operators {
namespace {

struct Winograd {
  Winograd(const std::vector<ir::Form>& inputs, const ir::Invocation& call)
      : pixels(inputs[0], {taps_of(inputs)}, call),
        squares(pixels),
        side(inputs[4].shape[1].value()),
        step(inputs[4].shape[0].value()),
        channels(inputs[0].shape[3].value()),
        filters(inputs[2].shape[0].value()),
        panels(ir::divide_up(filters, ir::panel_width)),
        relu(call.size("relu") != 0) {
    const Sizes weight{side * side * panels, channels, ir::panel_width};
    ir::require(inputs[1].shape == weight, "the weight has the shape {}, but needs {}",
                ir::describe(inputs[1].shape), ir::describe(weight));
    for (SlidingWindow::Axis& axis : squares.axes) {
      axis.taps = side;
      axis.stride = step;
      axis.after += step - 1;
    }
  }

  static std::int64_t taps_of(const std::vector<ir::Form>& inputs) {
    ir::require_one_type(inputs);
    const Sizes& x = inputs[0].shape;
    const Sizes& back = inputs[4].shape;
    ir::require(inputs[0].type == DataType::fp32 && x.size() == 4 && x[3].is_constant(),
                "it takes fp32 [batch, height, width, channels], with a number of channels");
    for (const ir::Form& factor : std::span(inputs).subspan(1))
      ir::require(
          ir::is_constant(factor.shape) && factor.valid.empty() && ir::volume_of(factor.shape) != 0,
          "only x may be empty, batched, or have names in its shape");
    ir::require(inputs[2].shape.size() == 1, "the bias has the shape {}, but must be a vector",
                ir::describe(inputs[2].shape));
    ir::require(back.size() == 2 && inputs[3].shape == Sizes{back[1], back[1]} &&
                    ir::at_least(back[1], back[0]),
                "the transforms must be [s, s] and [m, s] with m <= s, not {} and {}",
                ir::describe(inputs[3].shape), ir::describe(back));
    return (back[1] - back[0] + 1).value();
  }

  /// The window of the convolution itself, and one whose places are the squares.
  SlidingWindow pixels;
  SlidingWindow squares;
  /// s and m.
  std::int64_t side;
  std::int64_t step;
  std::int64_t channels;
  std::int64_t filters;
  std::int64_t panels;
  bool relu;
};

void compute_winograd(std::vector<ir::Array>& inputs, const ir::Invocation& call,
                      std::vector<ir::Array>& results) {
  const Winograd own(input_forms(inputs), call);
  ir::Array& weight = inputs[1];
  ir::Array& into = inputs[3];
  ir::Array& back = inputs[4];
  const auto transformed = [&](const Shape& square, std::int64_t a, std::int64_t b) {
    double sum = 0;
    own.squares.for_each_tap(square, [&](const Shape& at, std::int64_t row, std::int64_t column) {
      sum += into[{a, row}].real * inputs[0][at].real * into[{b, column}].real;
    });
    return sum;
  };
  ir::for_each_index(results[0].valid, [&](const Shape& pixel) {
    const std::int64_t filter = pixel[3];
    double sum = inputs[2][{filter}].real;
    ir::for_each_index({own.side, own.side, own.channels}, [&](const Shape& term) {
      const std::int64_t a = term[0];
      const std::int64_t b = term[1];
      const std::int64_t panel = (((a * own.side) + b) * own.panels) + (filter / ir::panel_width);
      sum += back[{pixel[1] % own.step, a}].real * back[{pixel[2] % own.step, b}].real *
             transformed({pixel[0], pixel[1] / own.step, pixel[2] / own.step, term[2]}, a, b) *
             weight[{panel, term[2], filter % ir::panel_width}].real;
    });
    results[0][pixel].real = own.relu && sum < 0 ? 0 : sum;
  });
}

/// The matmuls' operands and results are [positions, squares, channels or filters]. Their squares
/// come block by block.
class WinogradLowering {
 public:
  WinogradLowering(ir::Builder& build, const ir::Operation& operation, Winograd own)
      : build_(build), operation_(operation), own_(std::move(own)) {}

  void write() {
    own_.pixels.require_room(build_);
    const Size squares = own_.squares.axes[0].pixels() * own_.squares.axes[1].pixels();
    if (!build_.is_for_host()) return write_step_by_step();
    if (positions() * own_.channels * own_.filters <= most_cached_weights)
      return write_block_by_block(squares_beside_weights);
    const bool has_many_blocks =
        ir::at_least(squares, squares_for_each_read) &&
        ir::at_least(squares * own_.pixels.input.shape[0], 4 * squares_for_each_read);
    has_many_blocks ? write_block_by_block(squares_for_each_read) : write_step_by_step();
  }

 private:
  /// So many stay in the second-level cache, beside a block of so many squares.
  static constexpr std::int64_t most_cached_weights = 1 << 18;
  static constexpr std::int64_t squares_beside_weights = 14;
  /// A block of so many pays for reading all weights from further away.
  static constexpr std::int64_t squares_for_each_read = 32;
  /// Of one position, in a block that is only transformed.
  static constexpr std::int64_t most_transformed = 1024;
  static constexpr std::int64_t most_multiplied_squares = 96;

  [[nodiscard]] std::int64_t positions() const { return own_.side * own_.side; }

  /// One kernel, in which the transformed data never leaves the cache.
  void write_block_by_block(std::int64_t most_squares) {
    const Sizes shape = own_.squares.block(most_squares, most_squares, own_.channels);
    const Size squares = shape[1] * shape[2];
    for_each_block(build_, own_.squares.result(own_.channels), shape, [&](const ir::Box& block) {
      const ir::TensorId left =
          build_.tile({DataType::fp32, {positions(), squares, own_.channels}});
      const ir::TensorId sums = build_.tile({DataType::fp32, {positions(), squares, own_.filters}});
      transform_input(block, left, 0);
      build_.loop(positions(), [&](const Size& position) {
        multiply(left, sums, {{position, 0, 0}, {1, squares, 0}, {1, squares, 0}});
      });
      transform_back(block, sums, 0);
    });
  }

  /// Three kernels, so that each weight is read by one core.
  void write_step_by_step() {
    const std::int64_t most_squares =
        std::max<std::int64_t>(most_transformed / std::max(own_.channels, own_.filters), 1);
    const Sizes shape = own_.squares.block(most_squares, most_squares, own_.channels);
    const ir::Form all = own_.squares.result(own_.channels);
    const Size rows = ir::count_steps(all.shape[1], shape[1]);
    const Size columns = ir::count_steps(all.shape[2], shape[2]);
    const auto number_of = [&](const ir::Box& block) {
      return (((block.offset[0] * rows) + (block.offset[1] / shape[1])) * columns) +
             (block.offset[2] / shape[2]);
    };
    const Size in_an_image = rows * columns * shape[1] * shape[2];
    const auto room_for = [&](std::int64_t width) {
      return build_.intermediate(
          {DataType::fp32, {positions(), all.shape[0] * in_an_image, width}});
    };
    const ir::TensorId left = room_for(own_.channels);
    const ir::TensorId sums = room_for(own_.filters);
    for_each_block(build_, all, shape,
                   [&](const ir::Box& block) { transform_input(block, left, number_of(block)); });
    const Size squares = all.count(0) * in_an_image;
    for_each_block(build_, {DataType::fp32, {positions(), squares, 1}},
                   {1, ir::clamp(all.shape[0] * in_an_image, 1, most_multiplied_squares), 1},
                   [&](const ir::Box& part) { multiply(left, sums, part); });
    for_each_block(build_, all, shape,
                   [&](const ir::Box& block) { transform_back(block, sums, number_of(block)); });
  }

  /// One block's part, as [rows, the position's row, columns, the position's column, width].
  ir::TensorId by_square(ir::TensorId matrices, const ir::Box& block, const Size& number) {
    const Sizes whole = build_.form(matrices).shape;
    const Size& rows = block.shape[1];
    const Size& columns = block.shape[2];
    const Size& width = whole[2];
    const Size matrix = whole[1] * width;
    ir::Graph& graph = build_.graph();
    return add_alias(graph, {DataType::fp32, {rows, own_.side, columns, own_.side, width}},
                     {.root = graph.root_of(matrices),
                      .offset = number * rows * columns * width,
                      .strides = {columns * width, matrix * own_.side, width, matrix, 1},
                      .is_window = true});
  }

  void mix(ir::TensorId matrix, ir::TensorId from, ir::TensorId to) {
    build_.append({.kind = ir::Kind::multiply, .inputs = {matrix, from}, .outputs = {to}});
  }

  void transform_input(const ir::Box& block, ir::TensorId left, const Size& number) {
    const ir::TensorId into = operation_.inputs[3];
    const ir::TensorId loaded =
        own_.squares.load(build_, operation_.inputs[0], block, DataType::fp32, 0);
    const Size& rows = block.shape[1];
    const Size line = build_.form(loaded).shape[2] * own_.channels;
    const std::int64_t side = own_.side;
    const ir::TensorId half = build_.tile({DataType::fp32, {rows, side, line}});
    mix(into, restride(build_, loaded, {rows, side, line}, {line * own_.step, line, 1}), half);
    mix(into,
        restride(build_, half, {rows, side, block.shape[2], side, own_.channels},
                 {line * side, line, own_.step * own_.channels, own_.channels, 1}),
        by_square(left, block, number));
  }

  void transform_back(const ir::Box& block, ir::TensorId sums, const Size& number) {
    const ir::TensorId back = operation_.inputs[4];
    const Size& rows = block.shape[1];
    const Size& columns = block.shape[2];
    const std::int64_t side = own_.side;
    const std::int64_t step = own_.step;
    const std::int64_t filters = own_.filters;
    const Size line = columns * step * filters;
    const ir::TensorId half = build_.tile({DataType::fp32, {rows, side, columns, step, filters}});
    mix(back, by_square(sums, block, number), half);
    const ir::TensorId whole = build_.tile({DataType::fp32, {rows, step, line}});
    mix(back, restride(build_, half, {rows, side, line}, {line * side, line, 1}), whole);

    const Sizes result = build_.form(operation_.output()).shape;
    ir::Box place{{block.offset[0], block.offset[1] * step, block.offset[2] * step, 0},
                  {1, rows * step, columns * step, filters}};
    place.valid = {1, result[1] - place.offset[1], result[2] - place.offset[2], filters};
    store_sums(build_, restride(build_, whole, place.shape, ir::row_major_strides(place.shape)),
               operation_.inputs[2], own_.relu, operation_.output(), place);
  }

  /// For some squares at one position.
  void multiply(ir::TensorId left, ir::TensorId sums, const ir::Box& part) {
    ir::Graph& graph = build_.graph();
    const auto rows_of = [&](ir::TensorId matrices) {
      const Sizes whole = build_.form(matrices).shape;
      return add_alias(
          graph,
          ir::Form{DataType::fp32, {part.shape[1], whole[2]}, {part.valid[1], whole[2]}}.simplify(),
          {.root = graph.root_of(matrices),
           .offset = ((part.offset[0] * whole[1]) + part.offset[1]) * whole[2],
           .strides = {whole[2], 1},
           .is_window = true});
    };
    const ir::TensorId weight = graph.add_window(
        operation_.inputs[1],
        {{part.offset[0] * own_.panels, 0, 0}, {own_.panels, own_.channels, ir::panel_width}});
    multiply_by_panels(build_, rows_of(left), weight, rows_of(sums));
  }

  ir::Builder& build_;
  const ir::Operation& operation_;
  Winograd own_;
};

void lower_winograd(ir::Builder& build, const ir::Operation& operation) {
  WinogradLowering(build, operation, {input_forms(build, operation), *operation.call}).write();
}

}  // namespace

Operator winograd_convolution() {
  using enum DataType;
  return {.name = "winograd_convolution",
          .help =
              "A convolution with a stride of 1 by Winograd's transforms, of the input and back. "
              "The weight is transformed, with one packed matrix for each position.",
          .inputs = {"x", "weight", "bias", "into", "back"},
          .attributes = {{"padding", Operator::Parameter::Kind::sizes, Sizes(1)},
                         {.name = "relu", .usual = 0}},
          .infer =
              [](const std::vector<ir::Form>& inputs, const ir::Invocation& call) {
                const Winograd own(inputs, call);
                return std::vector{own.pixels.result(own.filters)};
              },
          .reference = compute_winograd,
          .lower = lower_winograd,
          .examples = {{{{fp32, {"images", 3, 2, 2}},
                         {fp32, {9, 2, 16}},
                         {fp32, {3}},
                         {fp32, {3, 3}},
                         {fp32, {2, 3}}},
                        {{"padding", 1}, {"relu", 1}}}}};
}

}  // namespace plait::operators
