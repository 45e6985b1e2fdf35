// One pass over the keys. A block carries the largest score of each row so far, the total of its
// weights and the mix of its values. When a later chunk has a larger score, the other two fade.

#include <cfloat>
#include <cmath>

#include "interfaces/graph/operators/attention_tiles.hpp"
#include "interfaces/graph/operators/operators.hpp"
#include "interfaces/graph/require.hpp"

namespace plait {
namespace {

constexpr std::size_t attention_inputs = 3;

std::vector<ir::Form> infer_attention(const std::vector<ir::Form>& inputs,
                                      const ir::Invocation& invocation) {
  const operators::AttentionCall call(inputs, attention_inputs, invocation);
  ir::require(invocation.size("logsumexp").is_constant(), "logsumexp must be true or false");
  std::vector<ir::Form> results{{inputs[0].type, call.shape_with(call.value_width)}};
  if (invocation.size("logsumexp") != 0) results.push_back({DataType::fp32, call.shape_with(1)});
  return results;
}

void compute_attention(std::vector<ir::Array>& inputs, const ir::Invocation& invocation,
                       std::vector<ir::Array>& results) {
  using enum Elementwise;
  const operators::AttentionCall call(inputs, attention_inputs, invocation);
  ir::Array weights = call.scores_of(inputs);
  ir::Array top = weights.fold(max, {3});
  for (Number& number : top.numbers) number.real = number.real == -HUGE_VAL ? 0 : number.real;
  weights.combine(sub, top);
  ir::Array total = weights.combine(Elementwise::exp, weights).fold(add, {3});
  for (Number& number : total.numbers) number.real = number.real == 0 ? 1 : number.real;
  ir::for_each_index(weights.shape, [&](const Shape& at) {
    for (std::int64_t i = 0; i < call.value_width.value(); ++i) {
      results[0][{at[0], at[1], at[2], i}].real +=
          weights[at].real / total[at].real * inputs[2][call.key_at(at, i)].real;
    }
  });
  if (results.size() > 1)
    results[1].numbers = total.combine(Elementwise::log, total).combine(add, top).numbers;
}

void lower_attention(ir::Builder& build, const ir::Operation& attention) {
  using enum Elementwise;
  operators::AttentionTiles tiles(build, attention, attention_inputs);
  const operators::AttentionCall& call = tiles.call();
  std::vector<ir::TensorId> stored;
  for (const ir::TensorId result : attention.outputs) {
    const ir::Form form = build.form(result);
    stored.push_back(
        build.intermediate({form.type, {call.batch, call.queries, call.heads, form.shape[3]}}));
  }
  build.kernel({call.batch, call.key_heads, tiles.blocks()}, [&](const Sizes& point) {
    const auto mix_of = [&](ir::TensorId weights, const Size& index) {
      return tiles.product(weights, tiles.window_of_keys(attention.inputs[2], tiles.chunk(index)));
    };
    tiles.begin_block(point[0], point[1], point[2]);
    const ir::TensorId scores = tiles.scores(0);
    const ir::TensorId top = build.fold(max, scores, {3});
    // Then a row that is all hidden has weights of 0, and no NaN.
    tiles.update(top, max, tiles.number(-FLT_MAX));
    tiles.exponentiate(scores, top);
    const ir::TensorId total = build.fold(add, scores, {3});
    const ir::TensorId mix = mix_of(scores, 0);
    const auto add_chunk = [&](const Size& trip) {
      const ir::TensorId more = tiles.scores(trip + 1);
      const ir::TensorId next = build.map(max, {top, build.fold(max, more, {3})});
      const ir::TensorId fading = build.map(Elementwise::exp, {build.map(sub, {top, next})});
      const auto fade_into = [&](ir::TensorId carried, ir::TensorId part) {
        build.append({.inputs = {build.map(mul, {carried, fading}), part},
                      .outputs = {carried},
                      .function = add});
      };
      tiles.exponentiate(more, next);
      fade_into(total, build.fold(add, more, {3}));
      fade_into(mix, mix_of(more, trip + 1));
      tiles.update(top, max, next);
    };
    if (tiles.chunks() != 1) build.loop(tiles.chunks() - 1, add_chunk);
    tiles.store_rows(tiles.by_heads(stored[0]), xdivy, mix, total);
    if (stored.size() == 1) return;
    // A total is at least 1, unless all is hidden. Then PyTorch's logarithm is 0.
    const ir::TensorId one = tiles.number(1);
    tiles.store_rows(tiles.by_heads(stored[1]), add,
                     build.map(Elementwise::log, {build.map(max, {total, one})}),
                     build.map(mul, {top, build.map(min, {total, one})}));
  });
  for (std::size_t i = 0; i < stored.size(); ++i)
    tiles.give_by_heads(attention.outputs[i], stored[i]);
}

}  // namespace

Operator operators::attention() {
  using enum DataType;
  std::vector<Operator::Parameter> attributes = AttentionCall::attributes();
  attributes.push_back({.name = "logsumexp", .usual = 0});
  return {.name = "attention",
          .help =
              "softmax(scale * q @ k.T + mask) @ v, of the tensors q, k, v and perhaps a mask. "
              "If it is causal, query i sees the keys up to i + diagonal.",
          .inputs = {"tensors"},
          .repeats = true,
          .attributes = std::move(attributes),
          .infer = infer_attention,
          .reference = compute_attention,
          .lower = lower_attention,
          .examples = {{{{fp32, {1, 2, "queries", 3}},
                         {bf16, {1, 1, "tokens", 3}},
                         {bf16, {1, 1, "tokens", 2}},
                         {uint8, {"tokens"}}},
                        {{"scale", 0.5},
                         {"causal", 1},
                         {"diagonal", Size("tokens - queries")},
                         {"logsumexp", 1}}}}};
}

}  // namespace plait
