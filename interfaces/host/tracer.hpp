#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "interfaces/host/clock.hpp"

namespace plait {

/// A rank of a group, as a trace knows it.
struct TraceSeat {
  /// The same on all ranks of the group, and on no other group's.
  std::int64_t group = 0;
  int rank = 0;
  int size = 1;
};

/// How the ranks' parts of one collective are compared, to find the late rank.
enum class Lateness : std::uint8_t {
  not_judged,
  by_start,  ///< The last to begin. The ranks must have one clock.
  by_wait,   ///< The one whose call was shortest. Each rank must have waited for all the others.
};

/// What many events have in common. Its `string_view`s are literals.
struct TraceLabel {
  /// A `notice` is rare, and is kept when events of the other kinds must be dropped.
  enum class Kind : std::uint8_t { collective, transfer, stream, graph, tile, bus, notice };

  Kind kind = Kind::notice;
  /// The row of the trace. Its events may overlap.
  std::string track;
  std::string name;
  std::vector<std::pair<std::string_view, std::string>> texts = {};
  /// Those of an event's `numbers` that it uses.
  std::array<std::string_view, 3> number_names = {};
  std::optional<TraceSeat> seat = {};
  /// To be judged, an event needs a seat, and the call's number as its first.
  Lateness lateness = Lateness::not_judged;
};

using SharedLabel = std::shared_ptr<const TraceLabel>;

inline SharedLabel share_label(TraceLabel label) {
  return std::make_shared<const TraceLabel>(std::move(label));
}

/// The track of a rank's collectives. The names of its other tracks start with this.
inline std::string track_of(const std::string& group, int rank) {
  return group + ", rank " + std::to_string(rank);
}

struct TraceEvent {
  SharedLabel label;
  TimePoint begin;
  /// `never` for an instant.
  TimePoint end = never;
  std::array<std::int64_t, 3> numbers = {};
};

/// Takes a runtime's events for the job's trace. Thread-safe. A runtime that does not trace has
/// none, and what would report to it is then not even bound.
class Tracer : public Clock {
 public:
  /// Waits for no file. If too many events are unwritten, it counts this one as dropped.
  virtual void record(TraceEvent event) noexcept = 0;

  /// Waits until all that was recorded is written, but not for a file that is stuck.
  virtual void flush() noexcept = 0;

  /// `stream 1` for "stream", then `stream 2`, and so on.
  virtual std::string next_name(const std::string& kind) = 0;
};

}  // namespace plait
