#pragma once

#include <vector>

#include "apps/python/core/array.hpp"
#include "plait/kernel.hpp"

namespace plait::python {

/// The memory of one call's arrays, which the caller keeps alive. It needs the GIL.
class KernelArguments {
 public:
  KernelArguments(const Kernel& kernel, nanobind::handle arrays);

  /// Tells autograd which of the torch tensors have changed.
  void note_writes(const std::vector<bool>& is_written) const;

  std::vector<ArrayView> views;
  std::optional<OnCard> card;

 private:
  std::vector<Array> borrowed_;
  std::vector<std::pair<std::size_t, nanobind::handle>> torch_tensors_;
};

}  // namespace plait::python
