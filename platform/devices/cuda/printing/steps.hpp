#pragma once

// A kernel's operations, each as a box of indices and the strides of its operands in that box.

#include <optional>
#include <vector>

#include "interfaces/graph/kernel.hpp"

namespace plait::cuda {

/// An operand, in elements of its root storage. Where it repeats, its extent and count are 1.
struct View {
  /// The last axis is cut into blocks, as `ir::nz_offset` says.
  struct Blocked {
    Size first_column;
    Size block_stride;
  };

  ir::StorageId root = 0;
  DataType type = DataType::fp32;
  Size first = {};
  Sizes shape = {};
  Sizes counts = {};
  Sizes strides = {};
  std::optional<Blocked> nz = {};
};

/// What must hold of an operand unless it is empty: it lies within `whole`, and perhaps also needs
/// a look at whether it lies within its root's elements.
struct Bound {
  ir::TensorId tensor = 0;
  Sizes offset;
  Sizes extents;
  Sizes whole;
  /// The axes on which it may reach outside.
  std::vector<std::size_t> open_axes = {};
  std::optional<Size> root_elements = {};
  Size first = {};
  Sizes strides = {};
};

/// Every copy, rearrangement and `zero` is a `map`, and every product a `multiply_add`. A box has
/// at least one axis. A product's operands are ..., rows, depth and ..., depth, columns.
struct Step {
  const ir::Operation* operation = nullptr;
  ir::Kind kind = ir::Kind::map;
  Elementwise function = Elementwise::cast;
  /// The step that opens the scope around it, or -1.
  int scope = -1;
  /// Those of the operation. A product adds to its output if the one is above 0.
  Sizes sizes = {};
  std::vector<View> inputs = {};
  /// Its shape is the step's box. A step that lacks one only has its bounds checked.
  std::optional<View> output = {};
  /// The output's valid extents, kept also when there is no output.
  Sizes counts = {};
  std::vector<Bound> bounds = {};

  [[nodiscard]] bool is_atomic() const { return operation->atomic; }
  [[nodiscard]] std::size_t axis() const { return operation->axes[0]; }
};

/// A loop of one trip leaves only its body. Refuses an operation that still needs a pass.
std::vector<Step> steps_of(const ir::Kernel& kernel);

/// All but the last axis.
Sizes leading(const Sizes& sizes);

}  // namespace plait::cuda
