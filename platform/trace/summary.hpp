#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "interfaces/host/tracer.hpp"

namespace plait {

/// Where and when an event is in a trace.
struct TracePlace {
  std::int64_t process = 0;
  std::int64_t thread = 0;
  std::int64_t ns = 0;
};

/// One rank's part of one collective.
struct Arrival {
  TraceSeat seat;
  std::int64_t call = 0;
  Lateness lateness = Lateness::by_start;
  TracePlace begin;
  std::int64_t duration_ns = 0;
};

struct LateRank {
  std::int64_t rank = 0;
  /// Against the earliest rank.
  std::int64_t by_ns = 0;
  TracePlace begin;
};

/// What the writers of a trace hand on to each other, in its last line. The one that adds the last
/// part of a collective thus knows the late rank, and nobody has to read the events back.
class TraceSummary {
 public:
  /// From `text()`, or from nothing.
  explicit TraceSummary(std::string_view text);
  /// The members of a JSON object. If too many calls lack a rank, it forgets the oldest.
  [[nodiscard]] std::string text() const;

  /// Answers when this was the call's last part.
  std::optional<LateRank> add(const Arrival& arrival);

  std::int64_t dropped_events = 0;

 private:
  struct OpenCall {
    std::int64_t parts = 0;
    /// Of the ranks' scores, which rise with lateness.
    std::int64_t least_ns = 0;
    std::int64_t most_ns = 0;
    std::int64_t late_rank = 0;
    TracePlace begin;
  };

  /// By group and number.
  std::map<std::pair<std::int64_t, std::int64_t>, OpenCall> open_calls_;
};

}  // namespace plait
