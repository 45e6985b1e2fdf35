#pragma once

// How a block runs a kernel's steps: with how many threads, and with its tiles where.

#include <map>
#include <set>

#include "platform/devices/cuda/printing/steps.hpp"

namespace plait::cuda {

/// As `Layout` in kernels/tiles.cuh.
struct ThreadLayout {
  std::int64_t threads = 256;
  std::int64_t lanes = 32;
  std::int64_t width = 1;
  bool has_matrix_units = false;

  [[nodiscard]] std::int64_t rows_at_once() const {
    return threads / lanes * (has_matrix_units ? 2 : 1);
  }
  /// One thread's, of a tile.
  [[nodiscard]] std::int64_t rows_for(std::int64_t rows) const;
  [[nodiscard]] std::int64_t elements_for(std::int64_t rows, std::int64_t columns) const;
};

/// A box of constant extents, as a matrix.
struct TileShape {
  std::int64_t rows = 1;
  std::int64_t columns = 1;

  static TileShape of(const Sizes& shape);
  friend bool operator==(const TileShape&, const TileShape&) = default;
};

struct Home {
  /// `scratch` is a block's own part of global memory, for what fits nowhere else.
  enum class Kind : std::uint8_t { argument, literal, registers, shared, scratch };

  Kind kind = Kind::argument;
  /// Storages with the same number may share memory.
  std::int64_t place = 0;
  /// In bytes, in shared memory or the scratch.
  Size offset = {};
  TileShape tile = {};
};

/// An operand of the matrix units, in panels in shared memory.
struct Staging {
  bool lines_are_depths = false;
  std::int64_t lines = 0;
  std::int64_t length = 0;
  std::int64_t offset = 0;
  /// It has two buffers, and each trip of the loop around it fetches the next one's.
  bool is_prefetched = false;

  [[nodiscard]] std::int64_t bytes() const { return 2 * lines * length; }
};

struct StepPlan {
  /// Otherwise threads take its elements or lines in turn, all in memory.
  bool is_on_tiles = false;
  bool uses_matrix_units = false;
  /// The registers that it writes have elements beyond its counts that must stay.
  bool keeps_the_rest = false;
  /// For the matrix units; a left operand that is in registers has none.
  std::array<std::optional<Staging>, 2> stagings = {};
};

struct Plan {
  Plan(const ir::Kernel& kernel, std::int64_t most_shared_bytes);

  [[nodiscard]] bool is_in_registers(const View& view) const {
    return homes.at(view.root).kind == Home::Kind::registers;
  }

  std::vector<Step> steps;
  /// One for each step.
  std::vector<StepPlan> ways;
  ThreadLayout layout;
  std::map<ir::StorageId, Home> homes;
  /// The places that some step writes.
  std::set<std::int64_t> written;
  /// Where warps exchange the parts of a fold.
  std::int64_t exchange_offset = 0;
  std::int64_t shared_bytes = 0;
  Size scratch_bytes = {};
};

}  // namespace plait::cuda
