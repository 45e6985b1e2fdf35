#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "components/graph_optimizer/tiles.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait {

/// What all of a graph's groups are tiled with. It describes the graph as it was before.
struct Surroundings {
  Surroundings(const ir::Graph& graph, bool host);

  /// Whether a kernel works on the tensor where it lies. A CPU's do, and so make no copies.
  [[nodiscard]] bool is_direct(const ir::Graph& graph, ir::TensorId tensor,
                               bool any_strides = false) const;

  std::vector<ir::Usage> usage;
  bool is_host;
  /// What an `atomic_rmw` reads. `atomic_lowering` redirects the copies that write it.
  std::set<ir::StorageId> addends;
};

/// The operations of one group, which each tile passes through from end to end: elementwise ones
/// and reductions, perhaps after a matmul. A value that only they read never leaves the core.
class Chain {
 public:
  /// The tile of each tensor that is in the core.
  using Tiles = std::map<ir::TensorId, ir::TensorId>;

  /// The graph's own operations may be gone by now.
  Chain(const ir::Graph& graph, const Surroundings& surroundings,
        std::span<const ir::Operation> all);

  /// What the tiles cover.
  Sizes shape;
  /// Without the matmul.
  std::vector<ir::Operation> operations;
  /// What they read and do not write.
  std::vector<ir::TensorId> inputs;
  /// What must be written to DDR.
  std::vector<ir::TensorId> results;
  DataType widest = DataType::uint8;

  /// The most tiles that are live at once.
  [[nodiscard]] int buffers() const;
  /// How much of `shape` has results that are valid.
  [[nodiscard]] Sizes extents(const ir::Graph& graph) const;

  /// Has `tensor` stand for another, with other axes.
  void replace(ir::TensorId tensor, ir::TensorId by);

  /// Appends the operations for one tile of `shape`. `tiles` may have the matmul's. `last_part`
  /// says where the last operation's result goes, if not where the tile is.
  void emit(ir::Builder& build, const ir::Box& box, Tiles tiles = {},
            const std::optional<ir::Box>& last_part = {}) const;

  /// Appends a kernel that does so for each tile.
  void expand(ir::Builder& build, const Sizes& tile) const;

 private:
  const Surroundings& surroundings_;
};

}  // namespace plait
