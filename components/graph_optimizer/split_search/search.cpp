// A cut c lies before gradient c, so a bucket reaches from one cut to a later one.
//
// Ending a prefix earlier is never worse, so one pass forwards finds the earliest end of every
// prefix, and with it the least exposed time. But a prefix that then only waits might as well have
// used fewer buckets. So a second pass goes backwards from that end, a bucket at a time, and stops
// as soon as it reaches the first gradient.

#include "components/graph_optimizer/split_search/search.hpp"

#include <limits>

namespace plait {
namespace {

constexpr double endless_us = std::numeric_limits<double>::infinity();

/// What lies before a cut.
struct Prefix {
  double bytes = 0;
  double ready_us = 0;
  double earliest_end_us = 0;
};

std::vector<Prefix> prefixes_of(std::span<const Gradient> gradients) {
  std::vector<Prefix> prefixes{{}};
  for (const Gradient& gradient : gradients) {
    const std::chrono::duration<double, std::micro> time = gradient.time;
    const Prefix& before = prefixes.back();
    prefixes.push_back({before.bytes + static_cast<double>(gradient.bytes),
                        prefixes.size() == 1 ? 0 : before.ready_us + time.count()});
  }
  return prefixes;
}

void find_earliest_ends(std::span<Prefix> prefixes, const BucketCost& cost) {
  for (std::size_t end = 1; end < prefixes.size(); ++end) {
    Prefix& prefix = prefixes[end];
    double earliest_us = endless_us;
    BucketCost::Growing bucket(cost);
    for (std::size_t cut = end; cut-- > 0;) {
      const Prefix& before = prefixes[cut];
      const double us = bucket.us_for(prefix.bytes - before.bytes);
      earliest_us = std::min(earliest_us, std::max(before.earliest_end_us, prefix.ready_us) + us);
      // A larger bucket would start no sooner.
      if (before.earliest_end_us <= prefix.ready_us) break;
    }
    prefix.earliest_end_us = earliest_us;
  }
}

/// Buckets for the gradients from a cut on, which end in time if they may start at the deadline.
struct Suffix {
  std::size_t cut;
  double deadline_us;
  std::size_t rest;  ///< The suffix that follows the first bucket.
};

/// A breadth-first search, whose last suffix is the whole. A suffix with more buckets than another
/// from the same cut is kept only if its deadline is later.
std::vector<Suffix> timely_suffixes(std::span<const Prefix> prefixes, const BucketCost& cost) {
  const double end_us = prefixes.back().earliest_end_us;
  // Times that differ only by rounding are equal.
  const double rounding_us = (end_us + 1) * 1e-15;
  const double slack_us = 4 * rounding_us * static_cast<double>(prefixes.size());

  std::vector<Suffix> suffixes{{prefixes.size() - 1, end_us + slack_us, 0}};
  std::vector<Suffix> latest(prefixes.size(), {0, -endless_us, 0});
  for (std::size_t next = 0; suffixes.back().cut > 0;) {
    const std::size_t level = next;
    const std::size_t level_end = suffixes.size();
    for (; next < level_end; ++next) {
      const Suffix rest = suffixes[next];
      const Prefix prefix = prefixes[rest.cut];
      BucketCost::Growing bucket(cost);
      for (std::size_t cut = rest.cut; cut-- > 0;) {
        const double start_us =
            rest.deadline_us - bucket.us_for(prefix.bytes - prefixes[cut].bytes);
        if (start_us < prefix.ready_us) break;
        if (start_us > latest[cut].deadline_us + rounding_us &&
            start_us >= prefixes[cut].earliest_end_us) {
          latest[cut] = {cut, start_us, next};
        }
      }
    }
    for (std::size_t cut = latest.size(); cut-- > 0;) {
      const Suffix& suffix = latest[cut];
      if (suffix.deadline_us > -endless_us && suffix.rest >= level) suffixes.push_back(suffix);
    }
  }
  return suffixes;
}

}  // namespace

std::vector<ScheduledBucket> schedule_of(std::span<const Gradient> gradients, const Split& split,
                                         const BucketCost& cost) {
  const std::vector<Prefix> prefixes = prefixes_of(gradients);
  std::vector<ScheduledBucket> schedule;
  int first = 0;
  double end_us = 0;
  for (const int last : split) {
    std::uint64_t bytes = 0;
    for (int index = first; index <= last; ++index) bytes += gradients[index].bytes;
    const double ready_us = prefixes[last + 1].ready_us;
    const double start_us = std::max(ready_us, end_us);
    end_us = start_us + cost.us_for(static_cast<double>(bytes));
    schedule.push_back({first, last, bytes, ready_us, start_us, end_us});
    first = last + 1;
  }
  return schedule;
}

Split best_split(std::span<const Gradient> gradients, const BucketCost& cost) {
  std::vector<Prefix> prefixes = prefixes_of(gradients);
  find_earliest_ends(prefixes, cost);
  const std::vector<Suffix> suffixes = timely_suffixes(prefixes, cost);
  Split split;
  for (std::size_t index = suffixes.size() - 1; index > 0;) {
    index = suffixes[index].rest;
    split.push_back(static_cast<int>(suffixes[index].cut) - 1);
  }
  return split;
}

}  // namespace plait
