#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "platform/os/fork.hpp"

namespace plait {

/// One writer's hold on the file that a job's runtimes share. They take turns to add events, and
/// each leaves the file complete, so no rank has to outlive the others.
///
/// The file has a line of heading, a line for each event, and a last line with the *summary*.
class TraceFile {
 public:
  /// Joins the trace of those who hold the file, if there are any. Otherwise this is a new trace,
  /// but an earlier one stays in the file until a runtime enters. Refuses any other content.
  explicit TraceFile(const std::string& path);

  /// When the trace began, by the wall clock of the host that began it.
  [[nodiscard]] std::int64_t unix_ns() const { return unix_ns_; }
  [[nodiscard]] bool holds_earlier_trace() const;

  struct Turn {
    /// Of the heading and the events so far.
    std::uint64_t file_bytes;
    /// The members of a JSON object, on one line. Empty at first, and after a writer was killed.
    std::string summary;
    /// To be added: lines that each start with a comma.
    std::string events = {};
  };

  enum class Outcome : std::uint8_t {
    written,
    busy,    ///< Another writer has kept its turn for a second.
    failed,  ///< Nothing was added: the disk is full, say, or the file has another trace.
  };

  /// Replaces an earlier trace, and counts one more runtime. The process then holds the file until
  /// it ends, so that its later runtimes join this trace.
  Outcome enter();
  /// Counts the trace's runtimes from 1; 0 before `enter`.
  [[nodiscard]] int runtime_number() const { return runtime_number_; }

  Outcome take_turn(const std::function<void(Turn&)>& edit);
  /// Any turn completes a file whose last writer was killed in the middle of its own.
  void mend() {
    take_turn([](Turn& /*unchanged*/) {});
  }

 private:
  /// A forked child must not keep the trace open for the next job.
  UninheritedSocket file_;
  int runtime_number_ = 0;
  std::int64_t unix_ns_ = 0;
};

}  // namespace plait
