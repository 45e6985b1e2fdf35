#pragma once

#include <array>

#include "interfaces/device/device.hpp"
#include "platform/devices/cuda/workshop.hpp"

namespace plait::cuda {

/// Calls of kernels and of cuBLASLt, ready for a stream. Equal lists do the same.
struct Commands {
  /// A function's struct begins with two words that are filled in last: where it reports faults,
  /// and its scratch. A plan's words are its three matrices.
  struct Command {
    const Function* function = nullptr;
    std::shared_ptr<const BlasPlan> plan = {};
    unsigned blocks = 0;
    unsigned threads = 0;
    std::size_t words = 0;

    friend bool operator==(const Command&, const Command&) = default;
  };

  static constexpr std::size_t late_words = 2;
  /// What every card takes.
  static constexpr std::size_t most_words = 512;

  std::vector<Command> list;
  std::vector<std::uint64_t> words;
  /// The most that one of them needs.
  std::size_t scratch_bytes = 0;

  friend bool operator==(const Commands&, const Commands&) = default;
};

class CudaProgram : public KernelProgram {
 public:
  /// `registers` is room of the caller's, which keeps its size.
  virtual void add_to(Commands& commands, const KernelLaunch& launch,
                      std::vector<std::int64_t>& registers) const = 0;
};

std::shared_ptr<const KernelProgram> make_program(const std::shared_ptr<Workshop>& workshop,
                                                  const ir::Kernel& kernel);
/// For a kernel that is one matmul of whole tensors.
std::shared_ptr<const KernelProgram> make_matmul_program(const std::shared_ptr<Workshop>& workshop,
                                                         const ir::Kernel& kernel);

}  // namespace plait::cuda
