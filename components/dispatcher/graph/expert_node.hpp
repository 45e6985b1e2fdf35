#pragma once

#include "components/dispatcher/graph/task.hpp"
#include "interfaces/collective/expert_call.hpp"
#include "interfaces/graph/graph.hpp"
#include "interfaces/graph/require.hpp"

namespace plait {

/// What a task needs to make the calls of a dispatch or a combine.
class ExpertNode {
 public:
  /// Refuses a node that does not fit a group of this size.
  ExpertNode(const ir::Graph& graph, const ir::Operation& operation, int ranks)
      : is_dispatch_(operation.collective->kind == ir::CollectiveNode::Kind::dispatch),
        has_weights_(operation.inputs.size() > 2),
        ranks_(ranks) {
    const auto width_of = [&](std::size_t input) {
      return static_cast<std::size_t>(graph.tensors[operation.inputs[input]].shape[1].value());
    };
    routing_ = {
        {}, width_of(1), static_cast<std::size_t>(operation.collective->experts), width_of(0)};
    ir::require(routing_.experts % ranks_ == 0, "{} experts do not divide among {} ranks",
                routing_.experts, ranks_);
  }

  /// Only the type and the device of `input` count.
  [[nodiscard]] MarshalledCall marshalled(ConstBuffer input) const {
    const ExpertCall call{.collective = collective(), .routing = routing_, .input = input};
    return {call.kind(), {.input = {}, .output = {}, .signature = call.signature()}};
  }

  [[nodiscard]] ExpertCall call_with(ConstBuffer input, Buffer output,
                                     const OtherOperands& others) const {
    ExpertCall call{
        .collective = collective(), .routing = routing_, .input = input, .output = output};
    const ConstBuffer choices = call.routing.choices = others[0];
    call.room = (is_dispatch_ ? output.count : input.count) / routing_.width;
    call.clears_spare_rows = is_dispatch_;
    if (is_dispatch_) call.counts = others[1];
    if (has_weights_) call.weights = others[1];
    // A graph's file may cut any tensor short.
    ir::require(choices.count % routing_.per_token == 0 &&
                    (is_dispatch_ ? input.count : output.count) == call.tokens() * routing_.width &&
                    (!is_dispatch_ || call.counts.count == routing_.experts / ranks_) &&
                    (!has_weights_ || call.weights.count == choices.count),
                "the operands of a {} are cut short in different ways", name_of(collective()));
    return call;
  }

 private:
  [[nodiscard]] Collective collective() const {
    return is_dispatch_ ? Collective::dispatch : Collective::combine;
  }

  bool is_dispatch_;
  bool has_weights_;
  std::size_t ranks_;
  Routing routing_;
};

}  // namespace plait
