#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "interfaces/graph/formulas.hpp"
#include "interfaces/graph/kernel.hpp"
#include "platform/devices/cpu/stopwatch.hpp"
#include "platform/devices/cpu/tile_kernels.hpp"

namespace plait {

/// One operation of a kernel, with its sizes in registers. Most are a tile kernel inside loops.
/// Operand 0 is the output.
struct Instruction {
  using Register = ir::Formulas::Register;
  static constexpr std::size_t most_operands = 4;
  /// An operand in the thread's scratch. Other bases count the kernel's arguments.
  static constexpr std::uint32_t scratch = UINT32_MAX;

  enum class Code : std::uint8_t {
    map,
    zero,
    /// Adds operand 1 to the output, under a lock.
    add_atomically,
    /// The output has one column, whatever the last loop counts.
    fold,
    /// `numbers` are the depth, its strides in operands 1 and 2, and whether it adds.
    product,
    /// Operand 1 times packed weights, perhaps with scales. `numbers` are the depth, its stride in
    /// operand 1, the format and the columns. The last loop counts panels.
    panel_product,
    /// Operand 2 is an index, by which operand 1 moves on. `numbers` are its rows and their stride.
    gather,
    /// `numbers` are the extent and the stride of the `Line` of the operand that has one.
    along_axis,
    /// `numbers` are the first element, the step, and the element after the last.
    iota,
    /// `numbers` are the NZ operand's first column, and the stride of its blocks of columns.
    copy_from_nz,
    copy_to_nz,
    /// Reads operand 0 into its variable.
    element,
    /// `numbers` are an index, and the extent that it must lie in.
    check,
    /// If its last loop counts from `numbers[0]` to `numbers[1]`, it does the work of the next two
    /// instructions in their place.
    pair,
    /// As `element`, if `numbers[0]` is not negative. It never fails.
    peek,
    /// Operand 0 is read in the next trip, if `numbers[0]` is above 0. The last loop has no gaps.
    prefetch,
    /// Runs the instructions up to `body_end` for each index of its loops. With no `variables`, it
    /// runs them once if its one loop counts more than 0.
    repeat,
  };

  struct Operand {
    std::uint32_t base = scratch;
    DataType type = DataType::uint8;
    /// In bytes.
    Register offset = 0;

    friend bool operator==(const Operand&, const Operand&) = default;
  };

  struct Loop {
    Register count = 0;
    /// In elements.
    std::array<Register, most_operands> strides{};

    friend bool operator==(const Loop&, const Loop&) = default;
  };

  /// A window that may leave its storage.
  struct Check {
    /// Negative if it does, or if it is empty and would.
    Register room = 0;
    /// Its place among the operands of all the body's operations, each with its inputs first.
    std::uint32_t operand = 0;
    std::vector<Register> offset = {};
    std::vector<Register> extents = {};
    std::vector<Register> whole = {};

    friend bool operator==(const Check&, const Check&) = default;
  };

  /// Its place in the kernel's body.
  std::uint32_t operation = 0;
  Code code = Code::map;
  TileKernel kernel = nullptr;
  const MatmulKernels* matmul = nullptr;
  std::size_t operand_count = 0;
  std::array<Operand, most_operands> operands{};
  /// The last two are the kernel's rows and columns.
  std::vector<Loop> loops = {};
  /// So many of the last loops mean something to the kernel, and are not merged with others.
  std::size_t kept_loops = 0;
  /// It has just two loops.
  bool is_flat = false;
  std::array<Register, 4> numbers{};
  std::vector<Check> checks = {};
  std::vector<ir::Formulas::Variable> variables = {};
  std::size_t body_end = 0;
  /// Of a panel product: it does the work of so many instructions after it.
  std::size_t epilogue_length = 0;
  /// Of a repeat: its body begins with instructions that prefetch.
  bool looks_ahead = false;

  friend bool operator==(const Instruction&, const Instruction&) = default;
};

class AddLocks;

/// What one thread runs a kernel with.
struct KernelFrame {
  const ir::Kernel& kernel;
  const ir::Formulas& formulas;
  std::span<std::byte* const> buffers;
  std::int64_t* registers;
  std::byte* tiles;
  /// For the operands of products.
  std::byte* packing;
  AddLocks& locks;
  /// Room for the one that is under way.
  TileCall& call;
  /// Null, unless the launch is watched.
  Stopwatch* stopwatch;
  /// Inside a loop that looks ahead.
  Prefetcher* prefetcher = nullptr;
};

/// Runs the instructions from `first` up to `end`. Refuses a window outside its storage, before
/// anything there is touched.
void execute(std::span<const Instruction> all, std::size_t first, std::size_t end,
             const KernelFrame& frame);

}  // namespace plait
