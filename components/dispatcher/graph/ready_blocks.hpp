#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

namespace plait {

/// The blocks that can run, oldest first, for any number of threads. It holds each block at most
/// once.
///
/// Tickets count on from run to run, and an entry carries its ticket. So nothing is ever reset, and
/// a thread that is late from the last run cannot take anything twice.
class ReadyBlocks {
 public:
  explicit ReadyBlocks(std::size_t blocks) : entries_(blocks + 1) {}

  void push(std::uint32_t block) {
    const std::uint64_t ticket = pushed_.fetch_add(1) + 1;
    entries_[ticket % entries_.size()].store(ticket << 32U | block);
  }

  std::optional<std::uint32_t> pop() {
    for (std::uint64_t taken = taken_.load();;) {
      const std::uint64_t entry = entries_[(taken + 1) % entries_.size()].load();
      if (entry >> 32U != static_cast<std::uint32_t>(taken + 1)) {
        const std::uint64_t now = taken_.load();
        if (now == taken) return std::nullopt;
        taken = now;
      } else if (taken_.compare_exchange_weak(taken, taken + 1)) {
        return static_cast<std::uint32_t>(entry);
      }
    }
  }

 private:
  std::vector<std::atomic<std::uint64_t>> entries_;
  alignas(64) std::atomic<std::uint64_t> pushed_ = 0;
  alignas(64) std::atomic<std::uint64_t> taken_ = 0;
};

}  // namespace plait
