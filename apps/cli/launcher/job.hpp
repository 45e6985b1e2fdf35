#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plait {

inline constexpr int most_local_ranks = 4096;

/// Copies of one program, run on this machine as the ranks of one group.
struct JobOrder {
  int ranks = 1;
  /// Gives each rank its own share of the allowed CPUs.
  bool pin = false;
  /// The program, which is looked up in PATH, and its arguments.
  std::vector<std::string> command;
};

/// The first failure of a job. The default is success.
struct JobEnd {
  enum class Cause : std::uint8_t {
    exited,           ///< `value` is the rank's exit code.
    killed,           ///< `value` is the signal that ended the rank.
    not_started,      ///< `value` is the `errno` of the attempt to start the rank.
    supervisor_lost,  ///< The process that watches the ranks was killed.
  };
  Cause cause = Cause::exited;
  int value = 0;
  int rank = 0;

  /// As a shell would report it: 128 + signal, 127 for "not found", 126 for "cannot run".
  [[nodiscard]] int exit_code() const;
};

/// Runs the job, passes this process's signals on to its ranks, and returns once every process of
/// the job is gone. This process must have one thread, and should exit afterwards: the signals stay
/// blocked, so that a late one cannot replace the job's exit code.
JobEnd run_job(const JobOrder& job);

/// This process's rank, if `PLAIT_RANK` gives one.
std::optional<std::string_view> launched_rank();

/// Whether `run_job` started this process, and not somebody's script that sets the same variables.
bool is_rank_of_own_launcher();

/// A failure in words.
std::string describe(const JobEnd& end, const JobOrder& job);

}  // namespace plait
