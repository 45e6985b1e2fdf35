#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace plait::stand_in {

/// Finds a write and a read of one byte of shared memory that no barrier lies between.
class Races {
 public:
  explicit Races(std::size_t bytes) : uses_(bytes) {}

  void note_block_barrier() { block_met_ = ++clock_; }
  void note_warp_meeting(unsigned thread) { warps_met_[thread / 32] = ++clock_; }

  /// Returns the thread that this one races with.
  std::optional<unsigned> note_access(unsigned thread, std::size_t offset, std::size_t bytes,
                                      bool is_write) {
    const Use now{clock_, thread};
    for (std::size_t at = offset; at < offset + bytes; ++at) {
      Uses& uses = uses_[at];
      if (is_write) {
        if (is_unordered(uses.first_read, thread)) return uses.first_read.thread;
        if (is_unordered(uses.last_read, thread)) return uses.last_read.thread;
        uses.write = now;
      } else {
        if (is_unordered(uses.write, thread)) return uses.write.thread;
        if (uses.first_read.time < block_met_) uses.first_read = now;
        uses.last_read = now;
      }
    }
    return std::nullopt;
  }

 private:
  struct Use {
    std::uint64_t time = 0;
    unsigned thread = 0;
  };
  struct Uses {
    Use write;
    Use first_read;
    Use last_read;
  };

  [[nodiscard]] bool is_unordered(const Use& use, unsigned thread) const {
    return use.time >= block_met_ && use.thread != thread &&
           (use.thread / 32 != thread / 32 || use.time >= warps_met_[thread / 32]);
  }

  std::vector<Uses> uses_;
  std::uint64_t clock_ = 0;
  std::uint64_t block_met_ = 0;
  std::array<std::uint64_t, 32> warps_met_{};
};

}  // namespace plait::stand_in
