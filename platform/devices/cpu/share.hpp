#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>

#include "interfaces/device/device.hpp"

namespace plait {

/// One seat's part of a launch's pieces. That seat takes them from the front, and seats that have
/// run out take them from the back. It serves launch after launch, and nobody has to clear it, so
/// its cache line stays with its seat.
class Share {
 public:
  enum class End : bool { front, back };

  static constexpr unsigned count_bits = 10;
  static constexpr std::int64_t most_pieces = (1U << count_bits) - 1;

  /// The number of a piece that nobody else gets, unless all are taken.
  std::optional<std::int64_t> take(Ticket ticket, std::int64_t pieces, End end) {
    const std::uint64_t untouched = ticket << (2 * count_bits);
    for (std::uint64_t seen = taken_.load(std::memory_order_relaxed);;) {
      if (seen >> (2 * count_bits) > ticket) return std::nullopt;
      const std::uint64_t before = std::max(seen, untouched);
      const auto front = static_cast<std::int64_t>(before % (1U << count_bits));
      const auto back = static_cast<std::int64_t>((before - untouched) >> count_bits);
      if (front + back >= pieces) return std::nullopt;
      const std::uint64_t after = before + (end == End::front ? 1U : 1U << count_bits);
      if (taken_.compare_exchange_weak(seen, after, std::memory_order_relaxed))
        return end == End::front ? front : pieces - 1 - back;
    }
  }

  /// Once for each piece that has run. It says whether that was the last.
  bool finish(std::int64_t pieces) {
    if (pieces == 1) return true;
    if (finished_.fetch_add(1, std::memory_order_acq_rel) + 1 < pieces) return false;
    finished_.store(0, std::memory_order_relaxed);
    return true;
  }

 private:
  /// The latest ticket, how many of its pieces were taken from the back, and how many from the
  /// front.
  std::atomic<std::uint64_t> taken_ = 0;
  std::atomic<std::int64_t> finished_ = 0;
};

}  // namespace plait
