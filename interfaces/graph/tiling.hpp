#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "interfaces/graph/graph.hpp"

namespace plait {

/// The cores and buffers that tiles are cut for.
struct ChipProfile {
  std::string name;
  int vector_cores = 1;
  int cube_cores = 1;
  /// One core's bytes, by `ir::Space`. A tile that needs more is refused.
  std::array<std::int64_t, 7> capacity{};
  /// A CPU has caches in place of buffers, and its kernels can work on DDR directly. 0 for a chip.
  std::int64_t l1_cache_bytes = 0;
  std::int64_t l2_cache_bytes = 0;

  [[nodiscard]] ChipProfile with_one_core() const {
    ChipProfile one = *this;
    one.vector_cores = one.cube_cores = 1;
    return one;
  }
  [[nodiscard]] bool is_host() const { return l2_cache_bytes != 0; }
  /// A GPU's cores are blocks of threads, and it has a library that multiplies whole matrices.
  [[nodiscard]] bool is_gpu() const { return name == "cuda"; }
  [[nodiscard]] std::int64_t bytes_in(ir::Space space) const {
    return capacity[static_cast<std::size_t>(space)];
  }
};

struct TilingQuestion {
  enum class Kind : std::uint8_t { broadcast, reduction, matmul };

  Kind kind = Kind::broadcast;
  /// The widest that is involved; for a matmul, that of its operands.
  DataType type = DataType::fp32;
  /// Of the inputs. A matmul's are not transposed. An extent with a name has a typical value.
  std::vector<Shape> shapes;
  /// The tiles that are live at once.
  int buffers = 3;
  /// No axis may be dropped or merged.
  bool keeps_axes = false;
  /// A tile must have all of the last axis.
  bool whole_rows = false;
  /// Of a reduction.
  int axis = 0;
  /// Of a matmul: the right operand's columns, and not its rows, lie side by side.
  bool right_is_transposed = false;
  /// The user's choice, if any.
  Shape tile = {};
  std::optional<bool> split_k = {};
  /// The work is that of one point of a user's kernel. The profile then has one core of each kind.
  bool is_for_one_core = false;
};

struct Tiling {
  /// What the tiles cover, perhaps with axes dropped or merged. For a matmul: batch, M, K, N.
  Shape shape;
  Shape tile;
  /// The inputs' shapes with the same axes.
  std::vector<Shape> inputs = {};
  /// Into how many partial sums a matmul's K is split; 0 for none.
  std::int64_t splits = 0;
  int cores = 0;
  /// The tiling in the form of the strategy's own.
  int key = 0;
  std::int64_t workspace_bytes = 0;
  std::vector<std::int64_t> record = {};
};

/// A way to choose tiles. It gets each question that has no tile of the user's, checked.
struct TilingStrategy {
  /// Plait's own answer. The easy way to another is to set the question's `tile`, and ask this.
  using Usual = std::function<Tiling(const TilingQuestion&)>;

  std::string name;
  std::function<Tiling(const TilingQuestion&, const ChipProfile&, const Usual&)> tile = {};
};

}  // namespace plait
