#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <thread>

#include "platform/devices/cpu/kernels/tiles/matrix.hpp"
#include "platform/devices/cpu/tile_kernels.hpp"
#include "platform/threads/waiting.hpp"

namespace plait {

/// Makes adds atomic. Each stretch of memory has a lock, so threads meet only where they add to
/// the same part of a buffer at the same moment.
class AddLocks {
 public:
  static constexpr std::int64_t stretch_bytes = 16384;

  /// `kernel` adds the first input to the output, and is called for one stretch at a time.
  template <class Kernel>
  void add(TileCall whole, Kernel kernel) {
    straighten(whole, 1);
    const std::int64_t bytes = bytes_of(whole.output.type);
    TileCall part = whole;
    for (std::int64_t row = 0; row < whole.rows; row += part.rows) {
      for (std::int64_t column = 0; column < whole.columns; column += part.columns) {
        part.output = part_from(whole.output, row, column);
        part.inputs = {part.output, part_from(whole.inputs[0], row, column)};
        const std::byte* first = part.output.data;
        part.columns = in_stretch(first, part.output.column_stride * bytes, whole.columns - column);
        part.rows = part.columns < whole.columns ? 1 : whole.rows - row;
        for (const std::byte* corner :
             {part.output.data, part_from(part.output, 0, part.columns - 1).data})
          part.rows = in_stretch(corner, part.output.row_stride * bytes, part.rows);
        std::atomic<bool>& is_held = lock_of(first);
        acquire(is_held);
        kernel(part);
        is_held.store(false, std::memory_order_release);
      }
    }
  }

 private:
  struct alignas(64) Lock {
    std::atomic<bool> is_held = false;
  };

  /// How many of `count` places, `step` bytes apart, lie in the stretch of the first.
  static std::int64_t in_stretch(const std::byte* first, std::int64_t step, std::int64_t count) {
    if (step == 0) return count;
    const auto at =
        static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(first) % stretch_bytes);
    return std::min(count, 1 + ((stretch_bytes - 1 - at) / step));
  }

  std::atomic<bool>& lock_of(const std::byte* place) {
    return locks_[reinterpret_cast<std::uintptr_t>(place) / stretch_bytes % locks_.size()].is_held;
  }

  /// A lock is held for less time than a wake-up takes.
  static void acquire(std::atomic<bool>& is_held) {
    for (std::int64_t spins = 0; is_held.load(std::memory_order_relaxed) ||
                                 is_held.exchange(true, std::memory_order_acquire);
         ++spins)
      spins < spins_with_own_core ? relax_cpu() : std::this_thread::yield();
  }

  /// A prime number of them, so that round strides meet all.
  std::array<Lock, 509> locks_;
};

}  // namespace plait
