#pragma once

#include <sched.h>
#include <sys/types.h>

#include <csignal>
#include <string>
#include <string_view>
#include <vector>

#include "apps/cli/launcher/job.hpp"

namespace plait {

/// Starts the ranks of one job, each with its variables, its CPUs and its standard input. They get
/// the signal mask that this process had when it created the starter.
class RankStarter {
 public:
  /// How the `PLAIT_ROOT` of every such job begins.
  static constexpr std::string_view root_prefix = "unix:plait-launch-";

  explicit RankStarter(JobOrder job);

  [[nodiscard]] int ranks() const { return job_.ranks; }

  /// A child that runs the program and is killed when this process ends. Throws
  /// `std::system_error` if the program cannot be run.
  [[nodiscard]] pid_t start(int rank) const;

 private:
  /// Returns only after a failure, with `errno` set.
  void become(int rank, pid_t parent) const;

  JobOrder job_;
  std::string root_;
  std::vector<cpu_set_t> cpu_shares_;
  sigset_t signal_mask_{};
};

}  // namespace plait
