#include "interfaces/graph/expert_nodes.hpp"

#include "interfaces/collective/expert_call.hpp"
#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/require.hpp"

namespace plait::ir {
namespace {

/// A call has its signature before any tensor is there, so the width must not depend on the run.
void require_matrix(const Form& form, std::string_view role) {
  require(form.shape.size() == 2, "the {} are {}, but must have two axes; reshape them", role,
          describe(form.shape));
  require(form.shape[1].is_constant() && form.shape[1].value() > 0 && form.is_full(1),
          "the {} are {}, but their second axis must be whole, and a number above 0", role,
          describe(form.shape));
}

void require_row_for_each_token(const Form& form, std::string_view role, const Form& choices) {
  require(form.shape[0] == choices.shape[0] && form.count(0) == choices.count(0),
          "there are {} rows of {}, but {} of choices", form.count(0), role, choices.count(0));
}

std::vector<Form> infer_dispatch(const Operation& dispatch, std::span<const Form> inputs) {
  const CollectiveNode& node = *dispatch.collective;
  require_matrix(inputs[0], "tokens");
  require_row_for_each_token(inputs[0], "tokens", inputs[1]);
  require(node.ranks >= 1 && node.experts % node.ranks == 0,
          "{} experts do not divide among {} ranks", node.experts, node.ranks);
  const Size& room = dispatch.sizes[0];
  require(!has_variable(room), "its room is {}, but cannot depend on a loop or on data", room);
  return {{inputs[0].type, {bound_of(room, "its room"), inputs[0].shape[1]}},
          {DataType::int64, {node.experts / node.ranks}}};
}

Form infer_combine(std::span<const Form> inputs) {
  const Form& choices = inputs[1];
  require_matrix(inputs[0], "rows");
  require_floats(inputs[0]);
  for (const Form& weights : inputs.subspan(2)) {
    require_matrix(weights, "weights");
    require_floats(weights);
    require_row_for_each_token(weights, "weights", choices);
    require(weights.shape == choices.shape, "the weights are {}, but the choices {}",
            describe(weights.shape), describe(choices.shape));
  }
  const Size& width = inputs[0].shape[1];
  return {inputs[0].type, {choices.shape[0], width}, {choices.extent(0), width}};
}

}  // namespace

std::vector<Form> infer_for_experts(const Operation& operation, std::span<const Form> inputs) {
  const CollectiveNode& node = *operation.collective;
  require(!node.group.empty(), "its group has no name");
  require(node.experts >= 1 && node.experts <= static_cast<int>(most_experts),
          "the number of experts is {}, but must be from 1 to {}", node.experts, most_experts);
  const Form& choices = inputs[1];
  require(choices.type == DataType::int32 || choices.type == DataType::int64,
          "the choices are {}, but must be int32 or int64", plait::name_of(choices.type));
  require_matrix(choices, "choices");
  if (node.kind == CollectiveNode::Kind::dispatch) return infer_dispatch(operation, inputs);
  return {infer_combine(inputs)};
}

}  // namespace plait::ir
