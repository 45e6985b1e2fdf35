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

/// Of each row: the largest score, and the sums that are relative to it.
struct Carried {
  ir::TensorId top;
  ir::TensorId total;
  ir::TensorId mix;
};

Carried attend(ir::Builder& build, operators::AttentionTiles& tiles, ir::TensorId values) {
  using enum Elementwise;
  const auto mix_of = [&](ir::TensorId weights, const Size& index) {
    return tiles.product(weights, tiles.window_of_keys(values, tiles.chunk(index)));
  };
  const ir::TensorId scores = tiles.scores(0);
  const ir::TensorId top = build.fold(max, scores, {3});
  // Then a row that is all hidden has weights of 0, and no NaN.
  tiles.update(top, max, tiles.number(-FLT_MAX));
  tiles.exponentiate(scores, top);
  const Carried carried{top, build.fold(add, scores, {3}), mix_of(scores, 0)};
  if (tiles.chunks() == 1) return carried;
  build.loop(tiles.chunks() - 1, [&](const Size& trip) {
    const ir::TensorId more = tiles.scores(trip + 1);
    const ir::TensorId next = build.map(max, {top, build.fold(max, more, {3})});
    const ir::TensorId fading = build.map(Elementwise::exp, {build.map(sub, {top, next})});
    const auto fade_into = [&](ir::TensorId sums, ir::TensorId addend) {
      build.append(
          {.inputs = {build.map(mul, {sums, fading}), addend}, .outputs = {sums}, .function = add});
    };
    tiles.exponentiate(more, next);
    fade_into(carried.total, build.fold(add, more, {3}));
    fade_into(carried.mix, mix_of(more, trip + 1));
    tiles.update(top, max, next);
  });
  return carried;
}

/// A decoding step has one block for each key head, and those may be fewer than a CPU's cores.
Size parts_for(const operators::AttentionCall& call) {
  constexpr std::int64_t most_queries = 8;
  constexpr std::int64_t least_keys = 256;
  constexpr std::int64_t enough_points = 64;
  const Size wanted = enough_points / Size::max(call.batch * call.key_heads, 1);
  const Size has_few = 1 - ir::is_greater(call.queries, most_queries);
  return Size::max(Size::min(call.keys / least_keys, wanted) * has_few, 1);
}

/// A point has all heads and parts of one token.
void join_parts(ir::Builder& build, operators::AttentionTiles& tiles, const Carried& of_parts,
                const Size& parts, ir::TensorId stored) {
  using enum Elementwise;
  const operators::AttentionCall& call = tiles.call();
  build.kernel({call.batch * ir::is_greater(parts, 1), call.queries}, [&](const Sizes& point) {
    const auto window = [&](ir::TensorId x, const Size& count) {
      const Sizes shape{count, 1, call.heads, build.form(x).shape[3]};
      return build.graph().add_window(x, {{point[0] * count, point[1], 0, 0}, shape});
    };
    const ir::TensorId tops = window(of_parts.top, parts);
    const ir::TensorId fading =
        build.map(Elementwise::exp, {build.map(sub, {tops, build.fold(max, tops, {0})})});
    const auto sum = [&](ir::TensorId x) {
      return build.fold(add, build.map(mul, {window(x, parts), fading}), {0});
    };
    const ir::TensorId mix = sum(of_parts.mix);
    tiles.store(window(stored, 1), xdivy, mix, sum(of_parts.total));
  });
}

void lower_attention(ir::Builder& build, const ir::Operation& attention) {
  using enum Elementwise;
  operators::AttentionTiles tiles(build, attention, attention_inputs);
  const operators::AttentionCall& call = tiles.call();
  const auto room = [&](DataType type, const Size& batch, const Size& columns) {
    return build.intermediate({type, {batch, call.queries, call.heads, columns}});
  };
  std::vector<ir::TensorId> stored;
  stored.reserve(attention.outputs.size());
  for (const ir::TensorId result : attention.outputs)
    stored.push_back(room(build.form(result).type, call.batch, build.form(result).shape[3]));
  const Size parts = build.is_for_host() && stored.size() == 1 ? parts_for(call) : 1;
  const auto for_parts = [&](const Size& columns) {
    return room(DataType::fp32, call.batch * parts * ir::is_greater(parts, 1), columns);
  };
  const Carried of_parts{for_parts(1), for_parts(1), for_parts(call.value_width)};
  build.kernel({call.batch, call.key_heads, tiles.blocks(), parts}, [&](const Sizes& point) {
    tiles.begin_block(point[0], point[1], point[2]);
    if (parts != 1) tiles.take_part(point[3], parts);
    const Carried own = attend(build, tiles, attention.inputs[2]);
    const auto finish = [&] {
      tiles.store_rows(tiles.by_heads(stored[0]), xdivy, own.mix, own.total);
    };
    if (parts != 1) {
      if (!parts.is_constant()) build.when(2 - parts, finish);
      return build.when(parts - 1, [&] {
        for (const auto each : {&Carried::top, &Carried::total, &Carried::mix})
          tiles.store_rows(tiles.by_heads(of_parts.*each), own.*each);
      });
    }
    finish();
    if (stored.size() == 1) return;
    // A total is at least 1, unless all is hidden. Then PyTorch's logarithm is 0.
    const ir::TensorId one = tiles.number(1);
    tiles.store_rows(tiles.by_heads(stored[1]), add,
                     build.map(Elementwise::log, {build.map(max, {own.total, one})}),
                     build.map(mul, {own.top, build.map(min, {own.total, one})}));
  });
  if (parts != 1) join_parts(build, tiles, of_parts, parts, stored[0]);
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
