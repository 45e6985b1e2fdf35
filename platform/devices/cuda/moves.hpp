#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "interfaces/device/move_kernel.hpp"
#include "plait/buffer.hpp"
#include "platform/devices/cuda/compiler.hpp"

namespace plait::cuda {

/// Puts moves on streams. One source is a copy, and more are a kernel, of which each type has one.
/// Thread-safe.
class Moves {
 public:
  /// Sources and destinations together.
  static constexpr std::size_t most_operands = 128;

  Moves(const Card& card, Compiler& compiler) : card_(card), compiler_(compiler) {}

  /// Refuses what `put` cannot do.
  static void check(DataType type, Op op, const Move& move);

  /// It waits for the compiler, the first time.
  const Function& function_for(DataType type);
  /// The card can address all operands.
  void put(StreamHandle stream, DataType type, Op op, const Move& move);

 private:
  struct Compiled {
    std::atomic<bool> is_ready = false;
    std::mutex mutex;
    Function function;
  };

  const Card& card_;
  Compiler& compiler_;
  std::array<Compiled, type_traits.size()> compiled_;
};

}  // namespace plait::cuda
