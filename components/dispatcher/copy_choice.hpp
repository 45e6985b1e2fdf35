#pragma once

// Which way of copying is fastest depends on the two cores: on the caches that they share, and on
// how their CPU moves a line from one to the other. No CPU reports that, and a scheduler or a
// hypervisor may change it at any time. So calls are timed now and then in each way, and the others
// take the winner. Every way gives the same bits, and ranks need not agree on one.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>

#include "interfaces/device/device_profile.hpp"

namespace plait {

struct CopyWay {
  /// Peers copy straight out of this rank's memory, through the kernel.
  bool offers_runs = false;
  /// Frames are written past the caches, so their reader gets them from memory.
  bool streams_frames = false;
  /// So are the results.
  bool streams_output = false;
  /// Frames are read by a loop that prefetches them, and not by the C library's copy.
  bool prefetches_frames = false;

  friend bool operator==(const CopyWay&, const CopyWay&) = default;
};

/// The way for calls of one kind and about one size.
///
/// A *stretch* is a whole call if that fits in the caches, and otherwise a piece of one. A
/// *contest* gives each way a few stretches in a row. When contests happen depends only on the
/// number of stretches, so all ranks try the same way at the same time.
class CopyChoice {
 public:
  CopyChoice() = default;

  /// `bytes` are those of all the buffers that a call touches on this rank.
  CopyChoice(std::size_t bytes, bool only_copies, const DeviceProfile& profile)
      : outgrows_cache_(bytes >= profile.last_cache_bytes) {
    if (only_copies) add({.offers_runs = true, .streams_output = outgrows_cache_});
    if (!outgrows_cache_ && bytes >= 3 * profile.l2_bytes) add({.streams_output = true});
    add({.streams_frames = true, .streams_output = outgrows_cache_});
    if (!outgrows_cache_) add({.prefetches_frames = true});
    add({.streams_output = outgrows_cache_});
    winner_ = ways_[way_count_ - 1];
    // A way's first stretches find the caches as the way before left them.
    stretches_each_ = std::clamp<std::size_t>(2 * piece_bytes / bytes, 5, most_stretches);
  }

  [[nodiscard]] bool is_set() const { return way_count_ != 0; }

  /// How much of the longest block's `rest` the next stretch takes: all, or whole segments.
  [[nodiscard]] std::size_t stretch_bytes(std::size_t rest, std::size_t segment_bytes) const {
    const std::size_t piece = std::max<std::size_t>(piece_bytes / segment_bytes, 1) * segment_bytes;
    return outgrows_cache_ && rest >= 2 * piece ? piece : rest;
  }
  /// For the next stretch.
  [[nodiscard]] CopyWay way() const { return is_timing() ? ways_[entrant_] : winner_; }
  /// Whether the next stretch must be reported to `note_time`, and not to `note_stretch`.
  [[nodiscard]] bool is_timing() const { return stretches_to_contest_ == 0; }

  void note_stretch() { --stretches_to_contest_; }

  void note_time(std::chrono::duration<float> time_per_byte) {
    times_[timed_++] = time_per_byte.count();
    if (timed_ < stretches_each_) return;
    const auto times = std::span(times_).first(timed_);
    std::ranges::sort(times);
    scores_[entrant_++] = times[times.size() / 2];
    timed_ = 0;
    if (entrant_ == way_count_) end_contest();
  }

 private:
  static constexpr std::size_t most_ways = 5;
  static constexpr std::size_t most_stretches = 11;
  static constexpr std::size_t piece_bytes = std::size_t{2} << 20U;
  /// In contests' lengths. Ways that take twice as long thus cost less than 1 %.
  static constexpr std::uint32_t longest_rest = 128;
  /// The last way is the plain one. It wins a close contest, which noise would otherwise decide.
  static constexpr float plain_handicap = 0.92F;

  void add(CopyWay way) { ways_[way_count_++] = way; }

  void end_contest() {
    scores_[way_count_ - 1] *= plain_handicap;
    const auto* best = std::min_element(scores_.begin(), scores_.begin() + way_count_);
    winner_ = ways_[best - scores_.begin()];
    entrant_ = 0;
    stretches_to_contest_ = rest_ * way_count_ * stretches_each_;
    rest_ = std::min(4 * rest_, longest_rest);
  }

  std::array<CopyWay, most_ways> ways_{};
  CopyWay winner_;
  bool outgrows_cache_ = false;
  std::uint8_t way_count_ = 0;
  std::uint8_t stretches_each_ = 0;
  std::uint8_t entrant_ = 0;
  std::uint8_t timed_ = 0;
  /// The very first one opens links.
  std::uint32_t stretches_to_contest_ = 1;
  std::uint32_t rest_ = 8;
  std::array<float, most_ways> scores_{};
  std::array<float, most_stretches> times_{};
};

/// Times a stretch, without its wait for a peer that comes late.
class CopyTimer {
 public:
  using Clock = std::chrono::steady_clock;

  /// A rank that only sends cannot tell a late peer from a slow one, so all its time counts.
  void start(bool receives) {
    began_ = Clock::now();
    phase_ = receives ? Phase::before_wait : Phase::after_wait;
  }

  void before_step() {
    if (phase_ == Phase::waiting) began_ += Clock::now() - blocked_at_;
  }

  void after_step(bool was_blocked) {
    if (phase_ == Phase::after_wait) return;
    if (was_blocked) {
      blocked_at_ = Clock::now();
      phase_ = Phase::waiting;
    } else if (phase_ == Phase::waiting) {
      phase_ = Phase::after_wait;
    }
  }

  [[nodiscard]] Clock::duration elapsed() const { return Clock::now() - began_; }

 private:
  enum class Phase : std::uint8_t { before_wait, waiting, after_wait };

  Clock::time_point began_;
  Clock::time_point blocked_at_;
  Phase phase_ = Phase::after_wait;
};

}  // namespace plait
