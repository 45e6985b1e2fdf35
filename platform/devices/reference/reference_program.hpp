#pragma once

#include "interfaces/device/device.hpp"
#include "interfaces/graph/kernel.hpp"
#include "platform/devices/reference/reference_memory.hpp"

namespace plait {

/// A kernel as it is, for the interpreter.
class ReferenceProgram final : public KernelProgram {
 public:
  /// Refuses what is right only once a pass has seen the whole graph.
  explicit ReferenceProgram(ir::Kernel kernel);

  void run(const KernelLaunch& launch, const ReferenceMemory& memory) const;

 private:
  ir::Kernel kernel_;
};

}  // namespace plait
