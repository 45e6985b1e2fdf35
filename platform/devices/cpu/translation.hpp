#pragma once

#include <vector>

#include "interfaces/graph/kernel.hpp"
#include "interfaces/graph/panels.hpp"
#include "platform/devices/cpu/instruction.hpp"

namespace plait {

struct Translation {
  using Register = Instruction::Register;

  /// The largest operands that a product may have.
  struct ProductBounds {
    /// Null if the right one is packed already, in `format`.
    const MatmulKernels* kernels;
    Register rows;
    Register depth;
    Register columns;
    ir::PanelFormat format = {};

    friend bool operator==(const ProductBounds&, const ProductBounds&) = default;
  };

  std::vector<Instruction> instructions;
  std::vector<ProductBounds> products;
  /// Of one point: a guess in elements of vector work, and the bytes of its tiles.
  Register work = 0;
  Register tile_bytes = 0;

  friend bool operator==(const Translation&, const Translation&) = default;
};

/// The kernel's body. `formulas` know the grid's indices. Refuses an operation that no tile kernel
/// does, and names the pass that would have replaced it.
Translation translate(const ir::Kernel& kernel, ir::Formulas& formulas);

}  // namespace plait
