#pragma once

#include "platform/devices/cuda/nvrtc.hpp"
#include "platform/devices/cuda/printing/code.hpp"

namespace plait::cuda {

/// A kernel as CUDA C++, in which a block runs one point after another. Its struct has words of 8
/// bytes: the `FaultRecord`, the scratch, the program's number, how many points there are, the
/// buffers, and the launch's sizes.
struct PrintedKernel {
  static constexpr std::size_t fixed_words = 4;

  Source source;
  int threads = 0;
  int shared_bytes = 0;
  /// Of one block.
  Size scratch_bytes = {};
  /// The buffers that it takes, by their places among the kernel's arguments.
  std::vector<std::size_t> buffers = {};
  std::vector<FaultSite> sites = {};
};

PrintedKernel print_kernel(const ir::Kernel& kernel, int most_shared_bytes);

}  // namespace plait::cuda
