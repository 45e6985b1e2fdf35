#pragma once

#include "interfaces/device/device.hpp"
#include "interfaces/graph/kernel.hpp"
#include "platform/devices/cpu/cpu_code.hpp"

namespace plait {

/// A kernel with its code. It holds for all sizes, and any number of threads may run it at once.
class CpuProgram final : public KernelProgram {
 public:
  /// What a launch comes to.
  struct Extent {
    std::int64_t points = 0;
    /// Of one point, in elements of vector work. It is a rough guess, and has a ceiling.
    std::int64_t work = 0;
    /// For each thread.
    std::int64_t scratch_bytes = 0;
  };

  CpuProgram(ir::Kernel kernel, CodeTable& codes);

  [[nodiscard]] const ir::Kernel& kernel() const { return kernel_; }
  [[nodiscard]] bool is_ordered() const { return kernel_.is_ordered; }

  /// `registers` is room to work in.
  Extent measure(std::span<const std::int64_t> sizes, std::vector<std::int64_t>& registers) const;

  /// Runs the points from `first` up to `end`. `scratch` is aligned to 64 bytes, and `stopwatch`
  /// may be null.
  void run(const KernelLaunch& launch, std::int64_t first, std::int64_t end, std::byte* scratch,
           AddLocks& locks, Stopwatch* stopwatch) const;

 private:
  [[nodiscard]] std::int64_t register_bytes() const;

  std::shared_ptr<SharedCode> shared_;
  std::size_t size_count_;
  ir::Kernel kernel_;
};

}  // namespace plait
