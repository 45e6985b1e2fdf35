#pragma once

// How `attention` and its gradient cut their work. A *block* is some tokens of a group's queries,
// which are the rows of one product, so that keys are neither copied nor read once for each head.
// It meets its keys a *chunk* at a time, from the last that it sees to the first. Where blocks are
// few, each is shared by several points, which take a *part* of its keys.

#include "interfaces/graph/operators/attention_call.hpp"

namespace plait::operators {

class AttentionTiles {
 public:
  /// The keys from `first` up to `end`.
  struct Chunk {
    Size first;
    Size end;
  };

  /// `needed` is as for `AttentionCall`. It appends what comes before the kernel.
  AttentionTiles(ir::Builder& build, const ir::Operation& operation, std::size_t needed);

  [[nodiscard]] const AttentionCall& call() const { return call_; }
  /// Of one key head.
  [[nodiscard]] Size blocks() const { return ir::count_steps(call_.queries, tokens_); }

  /// A tensor of batch, tokens, heads and width, with its heads before its tokens. Results are
  /// stored so, as the next matmul wants each token's heads side by side.
  ir::TensorId by_heads(ir::TensorId stored);
  void give_by_heads(ir::TensorId result, ir::TensorId stored);

  /// All below are about this block, in a kernel.
  void begin_block(const Size& batch, const Size& key_head, const Size& block);
  /// Leaves it one part of its keys. From then on its rows are those of the batch element
  /// `batch * parts + part`, apart from the mask's.
  void take_part(const Size& part, const Size& parts);

  [[nodiscard]] Size chunks() const;
  [[nodiscard]] Chunk chunk(const Size& index) const;
  ir::TensorId window_of_keys(ir::TensorId x, const Chunk& chunk);

  /// A tile with the block's rows of a tensor that has one for each query.
  ir::TensorId load_rows(ir::TensorId x, DataType type);
  void store_rows(ir::TensorId x, ir::TensorId tile);
  /// Stores `function` of two such tiles.
  void store_rows(ir::TensorId x, Elementwise function, ir::TensorId first, ir::TensorId second);
  /// The same for a window. On a CPU, it takes no tile between.
  void store(ir::TensorId window, Elementwise function, ir::TensorId first, ir::TensorId second);
  /// As a tile of this type. A CPU computes on what has the type already, wherever it lies.
  ir::TensorId fetch(ir::TensorId x, DataType type);

  /// In fp32, of operands that are converted to the queries' type.
  ir::TensorId product(ir::TensorId left, ir::TensorId right, std::array<bool, 2> transposed = {});
  /// Scaled and masked. Only chunk 0 reaches the diagonal.
  ir::TensorId scores(const Size& index);
  /// Makes them `exp(scores - shift)`.
  void exponentiate(ir::TensorId scores, ir::TensorId shift);
  void update(ir::TensorId tile, Elementwise function, ir::TensorId other);
  ir::TensorId number(double value);

 private:
  ir::TensorId window_of_rows(ir::TensorId x, const Size& batch, const Size& columns,
                              const Chunk& valid);
  ir::TensorId window_of_rows(ir::TensorId x);
  ir::TensorId new_rows(DataType type, const Size& columns);
  /// A tile of rows, with the axes that `window_of_rows` has.
  ir::TensorId split_rows(ir::TensorId tile);
  ir::TensorId make_triangle();
  void hide_beyond_diagonal(ir::TensorId scores, const Size& index);

  ir::Builder& build_;
  ir::Graph& graph_;
  std::vector<ir::TensorId> inputs_;
  AttentionCall call_;
  DataType type_;
  /// Of a whole block, and of a whole chunk.
  Size tokens_;
  Size chunk_keys_;
  /// It is added to the scores.
  std::optional<ir::TensorId> bias_;
  std::optional<ir::TensorId> triangle_;

  Size batch_;
  Size key_head_;
  Size first_token_;
  Size valid_tokens_;
  Size batch_of_rows_;
  Chunk seen_;
  ir::TensorId queries_ = 0;
};

}  // namespace plait::operators
