// The weights are computed again from the scores and their logsumexp. A point has a key head, and
// its blocks add to the gradients of those keys and values in order.

#include <cmath>

#include "interfaces/graph/operators/attention_tiles.hpp"
#include "interfaces/graph/operators/operators.hpp"
#include "interfaces/graph/require.hpp"

namespace plait {
namespace {

// What follows the queries, keys and values.
constexpr std::size_t attended_input = 3;
constexpr std::size_t logsumexp_input = 4;
constexpr std::size_t gradient_input = 5;
constexpr std::size_t attention_gradient_inputs = 6;

std::vector<ir::Form> infer_attention_gradient(const std::vector<ir::Form>& inputs,
                                               const ir::Invocation& invocation) {
  const operators::AttentionCall call(inputs, attention_gradient_inputs, invocation);
  const ir::Form result{inputs[0].type, call.shape_with(call.value_width)};
  ir::require(inputs[attended_input] == result && inputs[gradient_input] == result,
              "attention's result and its gradient must be {}, of the queries' type",
              ir::describe(result.shape));
  ir::require(inputs[logsumexp_input] == ir::Form{DataType::fp32, call.shape_with(1)},
              "the logsumexp must be fp32 {}", ir::describe(call.shape_with(1)));
  return {inputs[0], inputs[1], inputs[2]};
}

void compute_attention_gradient(std::vector<ir::Array>& inputs, const ir::Invocation& invocation,
                                std::vector<ir::Array>& results) {
  const operators::AttentionCall call(inputs, attention_gradient_inputs, invocation);
  ir::Array scores = call.scores_of(inputs);
  ir::for_each_index(scores.shape, [&](const Shape& at) {
    const auto query_at = [&](std::int64_t column) { return Shape{at[0], at[1], at[2], column}; };
    const double weight = std::exp(scores[at].real - inputs[logsumexp_input][at].real);
    double of_score = 0;
    for (std::int64_t i = 0; i < call.value_width.value(); ++i) {
      const double share = weight * inputs[gradient_input][query_at(i)].real;
      results[2][call.key_at(at, i)].real += share;
      of_score +=
          share * (inputs[2][call.key_at(at, i)].real - inputs[attended_input][query_at(i)].real);
    }
    for (std::int64_t i = 0; i < call.width.value(); ++i) {
      results[0][query_at(i)].real += of_score * call.scale * inputs[1][call.key_at(at, i)].real;
      results[1][call.key_at(at, i)].real += of_score * call.scale * inputs[0][query_at(i)].real;
    }
  });
}

void lower_attention_gradient(ir::Builder& build, const ir::Operation& operation) {
  using enum Elementwise;
  constexpr DataType fp32 = DataType::fp32;
  operators::AttentionTiles tiles(build, operation, attention_gradient_inputs);
  const operators::AttentionCall& call = tiles.call();
  const std::vector<ir::TensorId>& inputs = operation.inputs;
  const DataType type = build.form(inputs[0]).type;
  const std::array stored{
      build.intermediate({type, {call.batch, call.queries, call.heads, call.width}}),
      build.zeros({fp32, {call.batch, call.keys, call.key_heads, call.width}}),
      build.zeros({fp32, {call.batch, call.keys, call.key_heads, call.value_width}})};
  const auto add_block = [&] {
    const ir::TensorId scale = tiles.number(call.scale);
    const ir::TensorId queries = tiles.load_rows(inputs[0], type);
    const ir::TensorId gradient = tiles.load_rows(inputs[gradient_input], fp32);
    const ir::TensorId logsumexp = tiles.load_rows(inputs[logsumexp_input], fp32);
    const ir::TensorId along = build.fold(
        add, build.map(mul, {gradient, tiles.load_rows(inputs[attended_input], fp32)}), {3});
    const ir::TensorId of_queries =
        build.zeros({fp32, build.form(queries).shape, build.form(queries).valid});
    build.loop(tiles.chunks(), [&](const Size& index) {
      const auto keys_of = [&](ir::TensorId x) {
        return tiles.window_of_keys(x, tiles.chunk(index));
      };
      const auto add_to = [&](ir::TensorId sums, ir::TensorId part) {
        const ir::TensorId window = keys_of(tiles.by_heads(sums));
        tiles.store(window, add, part, tiles.fetch(window, fp32));
      };
      const ir::TensorId weights = tiles.scores(index);
      tiles.exponentiate(weights, logsumexp);
      add_to(stored[2], tiles.product(weights, gradient, {true, false}));
      const ir::TensorId of_weights = tiles.product(gradient, keys_of(inputs[2]), {false, true});
      tiles.update(weights, mul, build.map(sub, {of_weights, along}));
      tiles.update(of_queries, add, tiles.product(weights, keys_of(inputs[1])));
      add_to(stored[1], build.map(mul, {tiles.product(weights, queries, {true, false}), scale}));
    });
    tiles.store_rows(tiles.by_heads(stored[0]), mul, of_queries, scale);
  };
  build.kernel({call.batch, call.key_heads}, [&](const Sizes& point) {
    build.loop(tiles.blocks(), [&](const Size& block) {
      tiles.begin_block(point[0], point[1], block);
      add_block();
    });
  });
  for (std::size_t i = 0; i < stored.size(); ++i)
    tiles.give_by_heads(operation.outputs[i], stored[i]);
}

}  // namespace

Operator operators::attention_gradient() {
  const ir::Form queries{DataType::fp32, {1, 2, "queries", 2}};
  const ir::Form keys{DataType::fp32, {1, 1, "tokens", 2}};
  return {
      .name = "attention_gradient",
      .help =
          "The gradients of q, k and v, from those three, attention's result, its logsumexp, "
          "the result's gradient and perhaps a mask.",
      .inputs = {"tensors"},
      .repeats = true,
      .attributes = AttentionCall::attributes(),
      .infer = infer_attention_gradient,
      .reference = compute_attention_gradient,
      .lower = lower_attention_gradient,
      .examples = {{{queries, keys, keys, queries, {DataType::fp32, {1, 2, "queries", 1}}, queries},
                    {{"scale", 0.5}, {"causal", 1}, {"diagonal", 45}}}}};
}

}  // namespace plait
