#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace plait {

/// How long the all-reduce of one bucket takes. More bytes never take less time.
class BucketCost {
  struct Line {
    double from_bytes;
    double us;
    double us_per_byte;
  };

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

  /// For a bucket that only grows, which saves the search for its line.
  class Growing {
   public:
    explicit Growing(const BucketCost& cost)
        : line_(&cost.lines_.front()), last_(&cost.lines_.back()) {}

    double us_for(double bytes) {
      while (line_ != last_ && line_[1].from_bytes <= bytes) ++line_;
      return line_->us + ((bytes - line_->from_bytes) * line_->us_per_byte);
    }

   private:
    const Line* line_;
    const Line* last_;
  };

  [[nodiscard]] double us_for(double bytes) const { return Growing(*this).us_for(bytes); }

 private:
  explicit BucketCost(std::vector<Line> lines) : lines_(std::move(lines)) {}

  std::vector<Line> lines_;  // The first starts at no bytes.
};

}  // namespace plait
