#include "interfaces/graph/operators/attention_call.hpp"

#include <cmath>

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/require.hpp"

namespace plait::operators {
namespace {

void check_attended(const ir::Form& q, const ir::Form& k, const ir::Form& v) {
  for (const ir::Form& form : {q, k, v}) {
    ir::require(form.type == DataType::fp32 || is_half(form.type),
                "it takes fp32, bf16 and fp16, not {}", name_of(form.type));
    ir::require(form.shape.size() == 4,
                "it takes tensors of batch, heads, tokens and width, not the shape {}",
                ir::describe(form.shape));
  }
  ir::require_one_type(std::array{k, v});
  if (q.type != DataType::fp32) ir::require_one_type(std::array{q, k});
  ir::require(k.shape[0] == q.shape[0] && k.shape[3] == q.shape[3],
              "the queries {} and the keys {} differ in their batch or width",
              ir::describe(q.shape), ir::describe(k.shape));
  ir::require(std::ranges::equal(std::span(k.shape).first(3), std::span(v.shape).first(3)),
              "the keys {} and the values {} differ beside their width", ir::describe(k.shape),
              ir::describe(v.shape));
}

std::vector<ir::Form> forms_of_arrays(const std::vector<ir::Array>& arrays) {
  std::vector<ir::Form> forms;
  std::ranges::transform(arrays, std::back_inserter(forms), [](const ir::Array& array) {
    return ir::Form{array.type, array.shape};
  });
  return forms;
}

}  // namespace

AttentionCall::AttentionCall(std::span<const ir::Form> inputs, std::size_t needed,
                             const ir::Invocation& call)
    : scale(call.number("scale")) {
  ir::require(inputs.size() == needed || inputs.size() == needed + 1,
              "it takes {} tensors and perhaps a mask, not {} tensors", needed, inputs.size());
  for (const ir::Form& form : inputs)
    ir::require(form.valid.empty(), "a tensor is batched or cut short; name its sizes instead");
  check_attended(inputs[0], inputs[1], inputs[2]);
  batch = inputs[0].shape[0];
  heads = inputs[0].shape[1];
  queries = inputs[0].shape[2];
  width = inputs[0].shape[3];
  key_heads = inputs[1].shape[1];
  keys = inputs[1].shape[2];
  value_width = inputs[2].shape[3];
  group = heads == key_heads
              ? 1
              : ir::exact_quotient(heads, key_heads).value_or(heads / Size::max(key_heads, 1));
  ir::require(!ir::at_least(heads, (group * key_heads) + 1),
              "the {} heads of the queries are no multiple of the {} of the keys", heads,
              key_heads);
  ir::require(call.size("causal").is_constant(), "causal must be true or false");
  if (call.size("causal") != 0) diagonal = call.size("diagonal");
  if (inputs.size() == needed) return;
  mask = needed;
  const ir::Form& given = inputs.back();
  ir::require(given.type == DataType::uint8 || is_float(given.type),
              "a mask has truths or floats, not {}", name_of(given.type));
  ir::require(ir::broadcast(given.shape, shape_with(keys)) == shape_with(keys),
              "the mask {} does not broadcast to the scores {}", ir::describe(given.shape),
              ir::describe(shape_with(keys)));
}

AttentionCall::AttentionCall(const std::vector<ir::Array>& inputs, std::size_t needed,
                             const ir::Invocation& call)
    : AttentionCall(forms_of_arrays(inputs), needed, call) {}

std::vector<Operator::Parameter> AttentionCall::attributes() {
  return {{"scale", Operator::Parameter::Kind::number},
          {.name = "causal", .usual = 0},
          {.name = "diagonal", .usual = 0}};
}

ir::Array AttentionCall::scores_of(std::vector<ir::Array>& inputs) const {
  const Shape shape = ir::values_of(shape_with(keys));
  ir::Array scores(DataType::fp64, shape, shape);
  ir::for_each_index(shape, [&](const Shape& at) {
    double& score = scores[at].real;
    for (std::int64_t i = 0; i < width.value(); ++i)
      score += inputs[0][{at[0], at[1], at[2], i}].real * inputs[1][key_at(at, i)].real * scale;
    if (mask && is_float(inputs[*mask].type)) {
      score += inputs[*mask][at].real;
    } else if (mask && inputs[*mask][at].whole == 0) {
      score = -HUGE_VAL;
    }
    if (diagonal && at[3] > at[2] + diagonal->value()) score = -HUGE_VAL;
  });
  return scores;
}

}  // namespace plait::operators
