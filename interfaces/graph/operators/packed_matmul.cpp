// Products with a weight in the layout of panels.hpp. The left operand is rounded as the weight's
// format says, so all devices give the same results but for the order of their sums.

#include <cmath>

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/operators/operators.hpp"
#include "interfaces/graph/panels.hpp"
#include "interfaces/graph/require.hpp"

namespace plait {
namespace {

using ir::group_depth;
using ir::panel_width;
using ir::PanelFormat;

PanelFormat format_for(DataType type, std::int64_t steps, std::int64_t depth) {
  if (is_float(type)) return type == DataType::bf16 ? PanelFormat::bf16 : PanelFormat::fp32;
  return steps == steps_for(PanelFormat::int8, depth) ? PanelFormat::int8 : PanelFormat::int4;
}

void require_panels(const ir::Form& form, const char* role, DataType type, const Sizes& shape) {
  ir::require(form.type == type && form.shape == shape && form.is_full(1) && form.is_full(2),
              "its {} must be {} {}, not {} {}", role, name_of(type), ir::describe(shape),
              name_of(form.type), ir::describe(form.shape));
}

std::vector<ir::Form> infer_packed(const std::vector<ir::Form>& inputs,
                                   const ir::Invocation& call) {
  const ir::Form& x = inputs[0];
  const ir::Form& weight = inputs[1];
  const Size& columns = call.size("columns");
  ir::require_floats(x);
  ir::require(x.shape.size() >= 2 && x.shape.back().is_constant() && x.shape.back() != 0 &&
                  x.is_full(x.shape.size() - 1),
              "x must be matrices whose rows have a fixed length, not {}", ir::describe(x.shape));
  ir::require(columns.is_constant() && columns.value() > 0, "columns is {}, not a positive number",
              columns);
  ir::require(weight.shape.size() == 3 && weight.shape[1].is_constant(),
              "its weight must be panels of steps, not {}", ir::describe(weight.shape));
  const DataType type = inputs.size() == 3              ? DataType::uint8
                        : weight.type == DataType::bf16 ? DataType::bf16
                                                        : DataType::fp32;
  const std::int64_t depth = x.shape.back().value();
  const Size panels = ir::count_steps(columns, panel_width);
  require_panels(weight, "weight", type,
                 {panels, steps_for(format_for(type, weight.shape[1].value(), depth), depth),
                  ir::step_bytes / static_cast<std::int64_t>(size_of(type))});
  if (inputs.size() == 3)
    require_panels(inputs[2], "scales", DataType::bf16,
                   {panels, ir::divide_up(depth, group_depth), panel_width});
  ir::Form result = ir::Form{DataType::fp32, x.shape, x.valid}.spell_out();
  result.shape.back() = columns;
  result.valid.back() = weight.extent(0) * panel_width;
  return {result.simplify()};
}

double weight_at(std::vector<ir::Array>& inputs, PanelFormat format, std::int64_t row,
                 std::int64_t column) {
  const std::int64_t panel = column / panel_width;
  const std::int64_t lane = column % panel_width;
  const std::int64_t in_word = std::min<std::int64_t>(step_depth(format), 4);
  const std::int64_t step =
      format == PanelFormat::int4 ? (row / group_depth * 4) + (row / 4 % 4) : row / in_word;
  const Number stored = inputs[1][{panel, step, (lane * in_word) + (row % in_word)}];
  if (!is_quantized(format)) return stored.real;
  const std::int64_t whole = format == PanelFormat::int8
                                 ? stored.whole - 128
                                 : ((stored.whole >> (row / 16 % 2 * 4)) & 15) - 8;
  return static_cast<double>(whole) * inputs[2][{panel, row / group_depth, lane}].real;
}

void round_group(std::span<Number> group) {
  float largest = ir::least_group_magnitude;
  for (const Number& x : group) largest = std::max(largest, std::abs(static_cast<float>(x.real)));
  for (Number& x : group)
    x.real = std::nearbyint(static_cast<float>(x.real) * (127 / largest)) * (largest / 127);
}

void compute_packed(std::vector<ir::Array>& inputs, const ir::Invocation& /*call*/,
                    std::vector<ir::Array>& results) {
  ir::Array& x = inputs[0];
  const std::int64_t depth = x.shape.back();
  const PanelFormat format = format_for(inputs[1].type, inputs[1].shape[1], depth);
  for (std::int64_t at = 0; at < std::ssize(x.numbers); ++at) {
    if (format == PanelFormat::bf16) {
      std::array<std::byte, 2> rounded{};
      store(rounded.data(), DataType::bf16, x.numbers[at]);
      x.numbers[at] = load(rounded.data(), DataType::bf16);
    } else if (is_quantized(format) && at % depth % group_depth == 0) {
      round_group(std::span(x.numbers).subspan(at, std::min(group_depth, depth - (at % depth))));
    }
  }
  ir::for_each_index(results[0].valid, [&](Shape at) {
    Number& sum = results[0][at];
    const std::int64_t column = std::exchange(at.back(), 0);
    const Number* row = &x[at];
    for (std::int64_t k = 0; k < depth; ++k)
      sum.real += row[k].real * weight_at(inputs, format, k, column);
  });
}

/// `x` with `count` elements in each row: cut short, or followed by zeros.
ir::TensorId with_depth(ir::Builder& build, ir::TensorId x, std::int64_t count) {
  ir::Form form = build.form(x).spell_out();
  const std::int64_t depth = form.shape.back().value();
  if (count == depth) return x;
  form.shape.back() = form.valid.back() = count;
  const Sizes start(form.shape.size());
  if (count < depth)
    return build.add({.kind = ir::Kind::view, .inputs = {x}, .offset = start}, form);
  const ir::TensorId padded = build.zeros(form.simplify());
  build.store(padded, x);
  return padded;
}

ir::TensorId rounded_in_groups(ir::Builder& build, ir::TensorId x, std::int64_t groups) {
  using enum Elementwise;
  x = with_depth(build, x, groups * group_depth);
  const Sizes flat = build.form(x).shape;
  Sizes shape = flat;
  shape.back() = groups;
  shape.emplace_back(group_depth);
  x = build.reshape(x, shape);
  const ir::TensorId largest =
      build.map(max, {build.fold(max, build.map(Elementwise::abs, {x}), {std::ssize(flat)}),
                      build.number(x, ir::least_group_magnitude)});
  const ir::TensorId most = build.number(x, 127);
  const ir::TensorId whole = build.map(
      Elementwise::round, {build.map(mul, {x, build.map(Elementwise::div, {most, largest})})});
  return build.reshape(build.map(mul, {whole, build.map(Elementwise::div, {largest, most})}), flat);
}

/// The weight's columns, as the rows of a matrix of floats.
ir::TensorId unpacked(ir::Builder& build, const ir::Operation& product, PanelFormat format) {
  using enum Elementwise;
  ir::TensorId weight = build.is_in_kernel() ? build.load(product.inputs[1]) : product.inputs[1];
  const Sizes shape = build.form(weight).shape;
  const Size depth = shape[1] * step_depth(format);
  const auto by_columns = [&](ir::TensorId words, const Sizes& split, Shape order) {
    return build.add({.kind = ir::Kind::transpose,
                      .inputs = {build.reshape(words, split)},
                      .axes = std::move(order)});
  };
  if (!is_quantized(format)) {
    weight =
        by_columns(weight, {shape[0], shape[1], panel_width, step_depth(format)}, {0, 2, 1, 3});
    return build.reshape(build.cast(weight, build.form(weight).type),
                         {shape[0] * panel_width, depth});
  }
  const Size groups = depth / group_depth;
  weight = by_columns(build.cast(weight, DataType::int32),
                      {shape[0], groups, 1, shape[1] / groups, panel_width, 4}, {0, 4, 1, 2, 3, 5});
  if (format == PanelFormat::int4) {
    const ir::TensorId shifts = build.reshape(
        build.add({.kind = ir::Kind::iota, .sizes = {0, 4}}, ir::Form{DataType::int32, {2}}),
        {2, 1, 1});
    weight = build.map(bitwise_and,
                       {build.map(right_shift, {weight, shifts}), build.number(weight, 15)});
  }
  weight = build.map(sub, {weight, build.number(weight, format == PanelFormat::int4 ? 8 : 128)});
  const ir::TensorId scales = by_columns(
      build.wide(product.inputs[2]), {shape[0], groups, 1, 1, panel_width, 1}, {0, 4, 1, 2, 3, 5});
  return build.reshape(build.map(mul, {build.cast(weight, DataType::fp32), scales}),
                       {shape[0] * panel_width, depth});
}

void lower_packed(ir::Builder& build, const ir::Operation& product) {
  const PanelFormat format = panel_format_of(build.graph(), product);
  ir::TensorId weight = unpacked(build, product, format);
  const ir::Form all = build.form(weight);
  const Sizes used{product.call->size("columns"), all.shape[1]};
  if (used != all.shape)
    weight = build.add({.kind = ir::Kind::view, .inputs = {weight}, .offset = Sizes(2)},
                       ir::Form{all.type, used, all.valid});
  const std::int64_t depth = used[1].value();
  const ir::TensorId x = build.cast(product.inputs[0], all.type);
  const ir::TensorId left = is_quantized(format) ? rounded_in_groups(build, x, depth / group_depth)
                                                 : with_depth(build, x, depth);
  build.give(
      product.output(),
      build.add({.kind = ir::Kind::matmul, .inputs = {left, weight}, .transposed = {false, true}},
                ir::Form{DataType::fp32}));
}

Operator packed_named(std::string name, std::string help, std::vector<std::string> inputs,
                      std::vector<Operator::Example> examples) {
  return {.name = std::move(name),
          .help = std::move(help),
          .inputs = std::move(inputs),
          .attributes = {{.name = "columns"}},
          .infer = infer_packed,
          .reference = compute_packed,
          .lower = lower_packed,
          .examples = std::move(examples)};
}

}  // namespace

bool ir::multiplies_panels(const Operation& operation) {
  return operation.call && (operation.call->callee->name == "packed_matmul" ||
                            operation.call->callee->name == "quantized_matmul");
}

bool ir::is_product(const Operation& operation) {
  return operation.kind == Kind::matmul || multiplies_panels(operation);
}

bool ir::has_dense_panels(const Graph& graph, TensorId tensor) {
  const Sizes& shape = graph.tensors[tensor].shape;
  const Sizes strides = layout_of(graph, tensor).strides;
  return strides[2] == 1 && (shape[1] == 1 || strides[1] == shape[2]);
}

PanelFormat ir::panel_format_of(const Graph& graph, const Operation& product) {
  return format_for(graph.type_of(product.inputs[1]),
                    graph.tensors[product.inputs[1]].shape[1].value(),
                    graph.tensors[product.inputs[0]].shape.back().value());
}

Operator operators::packed_matmul() {
  using enum DataType;
  return packed_named("packed_matmul", "x times a matrix of fp32 or bf16 that is packed in panels.",
                      {"x", "weight"},
                      {{{{fp32, {"rows", 7}}, {fp32, {2, 7, 16}}}, {{"columns", 21}}},
                       {{{fp16, {2, "rows", 7}}, {bf16, {1, 4, 32}}}, {{"columns", 16}}}});
}

Operator operators::quantized_matmul() {
  using enum DataType;
  return packed_named(
      "quantized_matmul",
      "x, rounded to int8 in groups of 32, times a matrix of int8 or int4 that is packed in "
      "panels.",
      {"x", "weight", "scales"},
      {{{{fp32, {"rows", 32}}, {uint8, {1, 8, 64}}, {bf16, {1, 1, 16}}}, {{"columns", 16}}},
       {{{fp32, {"rows", 40}}, {uint8, {2, 8, 64}}, {bf16, {2, 2, 16}}}, {{"columns", 19}}}});
}

}  // namespace plait
