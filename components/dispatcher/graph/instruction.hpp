#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "interfaces/graph/shape.hpp"
#include "platform/devices/cpu/tile_kernels.hpp"

namespace plait {

/// One tile operation as a kernel inside loops. Operand 0 is the output.
struct Instruction {
  static constexpr std::size_t most_operands = 4;

  /// `offset` bytes from one of a thread's bases.
  struct Place {
    std::uint32_t base = 0;
    DataType type = DataType::uint8;
    std::int64_t offset = 0;
  };

  struct Loop {
    std::int64_t full = 1;
    ir::Extent valid{0, 1};
    /// The extents of the axes inside it that it has swallowed.
    std::int64_t factor = 1;
    /// In elements.
    std::array<std::int64_t, most_operands> strides{};

    [[nodiscard]] std::int64_t count(std::int64_t batch) const {
      return valid.at(batch, full) * factor;
    }
    [[nodiscard]] bool is_fixed() const { return valid.is_always(full); }
  };

  /// Operand 2 is an index, by which operand 1 moves on.
  struct Gather {
    std::int64_t rows;
    std::int64_t row_stride;
  };

  TileKernel kernel = nullptr;
  std::array<Place, most_operands> places{};
  /// The last two are the kernel's rows and columns.
  std::vector<Loop> loops = {};
  /// Of a product. It runs along the columns of operand 1 and the rows of operand 2.
  Loop depth = {};
  /// The output has one column, whatever the last loop counts.
  bool folds = false;
  /// It adds a product to its output, and so does nothing without depth.
  bool accumulates = false;
  /// Held during an atomic add.
  std::mutex* lock = nullptr;
  std::optional<Gather> gather = {};
};

/// Merges and drops loops where the strides allow, apart from the last `kept`, and leaves at least
/// two.
void simplify_loops(std::vector<Instruction::Loop>& loops, std::size_t kept);

/// How many bytes from its base an instruction may touch through one operand.
std::int64_t reach_of(const Instruction& instruction, std::size_t operand, std::int64_t batch);

/// Whether it changes anything at this batch.
bool has_work(const Instruction& instruction, std::int64_t batch);

/// The first index of a run that was out of range.
struct BadIndex {
  std::atomic<bool> claimed = false;
  std::atomic<bool> found = false;  ///< The numbers are there.
  std::int64_t index = 0;
  std::int64_t rows = 0;
};

void execute(const Instruction& instruction, std::span<const std::uintptr_t> bases,
             std::int64_t batch, BadIndex& bad_index);

}  // namespace plait
