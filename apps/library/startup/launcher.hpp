#pragma once

#include <optional>
#include <string>

#include "apps/library/startup/meeting_point.hpp"

namespace plait {

/// What a launcher says about this process.
struct Launch {
  Seat seat;
  /// The same on all ranks of a job, and different for jobs that run at the same time.
  std::string job = {};
  bool on_one_host = false;
  /// Where rank 0 runs, if the launcher tells.
  std::string root_host = {};
  std::string launcher = {};
};

/// Knows `plait launch`, torchrun, the mpirun of Open MPI and of MPICH, and srun; if they are
/// nested, the innermost counts. With none, the job is this one rank.
Launch read_launch();

/// `PLAIT_ROOT` if that is set, and otherwise a place that follows from the launch.
MeetingPoint meeting_point_of(const Launch& launch);
/// The same for a rank table, whose host may be empty and whose port may be 0.
MeetingPoint meeting_point_of(const std::string& job, const std::string& host, std::uint16_t port,
                              bool one_server);

/// Of a Slurm list such as `node[03-07,12],login1`.
std::string first_host_of(const std::string& node_list);

}  // namespace plait
