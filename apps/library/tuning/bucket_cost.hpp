#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace plait {

/// How long the all-reduce of one bucket takes. More bytes never take less time.
class BucketCost {
 public:
  struct Sample {
    std::uint64_t bytes;
    double us;
  };

  static BucketCost linear(double latency_us, double bandwidth_gbs);

  /// Straight lines through one or more samples of rising, positive size. Smaller buckets take as
  /// long as the first, and larger ones keep the rate of the last. A sample that is slower than a
  /// larger one was disturbed, and gets that one's time.
  static BucketCost through(std::vector<Sample> samples);

  /// Every bucket takes `factor` times as long, and then `extra_us` more.
  [[nodiscard]] BucketCost slowed(double factor, double extra_us) const;

  [[nodiscard]] double us_for(double bytes) const {
    const Line& line = *(std::ranges::upper_bound(lines_, bytes, {}, &Line::from_bytes) - 1);
    return line.us + ((bytes - line.from_bytes) * line.us_per_byte);
  }

 private:
  struct Line {
    double from_bytes;
    double us;
    double us_per_byte;
  };

  explicit BucketCost(std::vector<Line> lines) : lines_(std::move(lines)) {}

  std::vector<Line> lines_;  // The first starts at no bytes.
};

}  // namespace plait
