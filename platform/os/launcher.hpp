#pragma once

#include <string>

#include "interfaces/collective/rendezvous.hpp"

namespace plait {

/// What a launcher says about this process.
struct Launch {
  Seat seat;
  /// The same on all ranks of a job, and different for jobs that run at the same time. Empty if
  /// neither the launcher nor `PLAIT_JOB` names the job.
  std::string job = {};
  /// Unlike a MASTER_PORT that was set by hand, which another job may have copied.
  bool job_is_unique = false;
  bool on_one_host = false;
  /// Where rank 0 runs, if the launcher tells.
  std::string root_host = {};
  std::string launcher = {};
  /// Why `seat` is not known, though this may be one rank of several; and what to do.
  std::string doubt = {};
};

/// Knows `plait launch`, torchrun, the mpirun of Open MPI, MPICH and Intel MPI, and srun. If the
/// variables of several are set, the innermost counts. With none, the job is this one rank.
Launch read_launch();

/// Of a Slurm list such as `node[03-07,12],login1`.
std::string first_host_of(const std::string& node_list);

}  // namespace plait
