#pragma once

// What `attention` and its gradient know of their operands. Queries, keys and values have the
// axes batch, heads, tokens and width. A *group* is the query heads that share a key head.

#include <optional>
#include <span>

#include "interfaces/graph/operator.hpp"

namespace plait::operators {

struct AttentionCall {
  /// The inputs begin with the queries, keys and values. One after the first `needed` is the mask.
  /// Refuses what does not fit.
  AttentionCall(std::span<const ir::Form> inputs, std::size_t needed, const ir::Invocation& call);
  AttentionCall(const std::vector<ir::Array>& inputs, std::size_t needed,
                const ir::Invocation& call);

  static std::vector<Operator::Parameter> attributes();

  /// For the references: the scaled score of each query and key, or minus infinity if it is hidden.
  [[nodiscard]] ir::Array scores_of(std::vector<ir::Array>& inputs) const;
  /// With a row of this width for each query.
  [[nodiscard]] Sizes shape_with(const Size& columns) const {
    return {batch, heads, queries, columns};
  }
  /// For the references: the row of the keys or values that belongs to a score.
  [[nodiscard]] Shape key_at(const Shape& score, std::int64_t column) const {
    return {score[0], score[1] / group.value(), score[3], column};
  }

  Size batch;
  Size heads;
  Size key_heads;
  Size group;
  Size queries;
  Size keys;
  Size width;
  Size value_width;
  double scale;
  /// If it is causal, query i sees the keys up to i + diagonal.
  std::optional<Size> diagonal;
  /// Its place among the inputs.
  std::optional<std::size_t> mask;
};

}  // namespace plait::operators
