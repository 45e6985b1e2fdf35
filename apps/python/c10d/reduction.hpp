#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <torch/csrc/distributed/c10d/Types.hpp>

#include "plait/buffer.hpp"

namespace plait::pytorch {

/// The type in which Plait can reduce that dtype, if any.
std::optional<DataType> type_for(at::ScalarType dtype);

/// A c10d reduction of one dtype, in Plait's terms. The default one takes its inputs as they are.
struct Reduction {
  Reduction() = default;
  /// Throws if there is no such reduction of that dtype.
  Reduction(const c10d::ReduceOp& wanted, at::ScalarType dtype);

  [[nodiscard]] bool changes_inputs() const { return factor.defined() || of_bools; }
  /// Makes that change, in place.
  void prepare(const at::Tensor& input) const;

  Op op = Op::sum;
  /// What PREMUL_SUM multiplies each input by; otherwise undefined.
  at::Tensor factor;
  /// Any byte but 0 is true, and must become 1 before Plait takes it for a number.
  bool of_bools = false;
};

}  // namespace plait::pytorch
