#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "platform/devices/cpu/last_registers.hpp"
#include "platform/devices/cpu/translation.hpp"

namespace plait {

/// A kernel as instructions, which name nothing of its graph.
struct CpuCode {
  using Register = Instruction::Register;

  /// Refuses an operation that no tile kernel does, and names the pass that would have replaced it.
  explicit CpuCode(const ir::Kernel& kernel);

  friend bool operator==(const CpuCode&, const CpuCode&) = default;

  ir::Formulas formulas;
  std::vector<Register> grid;
  std::vector<ir::Formulas::Variable> indices;
  Register points = 0;
  Translation body;
};

struct SharedCode {
  explicit SharedCode(CpuCode given)
      : code(std::move(given)), last(code.formulas.register_count()) {}

  const CpuCode code;
  LastRegisters last;
};

/// Gives equal kernels one code. A model's layers then find theirs in the cache, which the weights
/// between two uses of a layer's own would have flushed. Thread-safe.
class CodeTable {
 public:
  std::shared_ptr<SharedCode> share(CpuCode code);

 private:
  std::mutex mutex_;
  /// By the digest of the formulas.
  std::unordered_multimap<std::size_t, std::weak_ptr<SharedCode>> codes_;
  std::size_t sweep_at_ = 0;
};

}  // namespace plait
