#pragma once

#include <map>
#include <span>
#include <vector>

#include "interfaces/graph/graph.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait {

/// The operations of one group, which each tile passes through from end to end: elementwise ones
/// and reductions, perhaps after a matmul. A value that only they read never leaves the core.
class Chain {
 public:
  /// The tile of each tensor that is in the core.
  using Tiles = std::map<ir::TensorId, ir::TensorId>;

  /// The graph's own operations may be gone by now.
  Chain(const ir::Graph& graph, const std::vector<ir::Usage>& usage,
        std::span<const ir::Operation> all);

  /// What the tiles cover.
  Shape shape;
  /// Without the matmul.
  std::vector<ir::Operation> operations;
  /// What they read and do not write.
  std::vector<ir::TensorId> inputs;
  /// What must be written to DDR.
  std::vector<ir::TensorId> results;
  DataType widest = DataType::uint8;

  /// The most tiles that are live at once.
  [[nodiscard]] int buffers() const;

  /// Has `tensor` stand for another, with other axes.
  void replace(ir::TensorId tensor, ir::TensorId by);

  /// Appends the operations for one tile of `shape`. `tiles` may have the matmul's.
  void emit(ir::Graph& graph, const ir::Box& box, Tiles tiles = {}) const;
};

/// The part of a tensor that a tile meets, where the tensor's shape broadcasts to the tiled one.
ir::Box part_for(const ir::Box& tile, const Shape& shape);

/// These append one copy, and `load` returns its tile.
ir::TensorId load_tile(ir::Graph& graph, ir::TensorId tensor, const Shape& offset,
                       const ir::Form& form);
void store_tile(ir::Graph& graph, ir::TensorId tile, ir::TensorId tensor, const Shape& offset);

}  // namespace plait
