#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "interfaces/host/tracer.hpp"
#include "platform/trace/summary.hpp"

namespace plait {

/// Events as lines of a `TraceFile`.
struct PrintedEvents {
  /// The names of the process and its tracks, and the notices.
  std::string vital;
  std::int64_t notice_count = 0;
  std::string ordinary;
  std::int64_t ordinary_count = 0;
  std::vector<Arrival> arrivals;
};

/// Puts one runtime's events into the Trace Event Format. The runtime is a process there. Spans of
/// one thread must not overlap, so a track takes as many threads, its *lanes*, as it needs.
class EventPrinter {
 public:
  /// The trace's time starts at `origin`.
  EventPrinter(int process, TimePoint origin) : process_(process), origin_(origin) {}

  PrintedEvents print(std::span<const TraceEvent> events);

 private:
  struct Lane {
    int thread;
    TimePoint busy_until;
  };
  using Track = std::vector<Lane>;

  Track& track_named(const std::string& name);
  int place(const TraceEvent& event, Track& track, std::string& names);
  int new_thread(TraceLabel::Kind kind);
  void name_process(std::string& names);

  int process_;
  TimePoint origin_;
  /// How many threads' numbers each section of tracks has used.
  std::map<int, int> last_threads_;
  std::map<std::string, Track> tracks_;
  /// The process is named for its ranks in the first group that it joins.
  std::optional<std::int64_t> first_group_;
  std::set<int> ranks_;
  std::optional<std::size_t> named_ranks_;
};

/// The line that marks the late rank of the call which `last` has completed.
std::string print_mark(const LateRank& late, const Arrival& last);

}  // namespace plait
