#include "apps/library/startup/launcher.hpp"

#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <climits>
#include <fstream>

#include "interfaces/limits.hpp"
#include "plait/error.hpp"
#include "platform/addresses.hpp"
#include "platform/variables.hpp"

namespace plait {
namespace {

std::string text(const std::string& name) { return variable(name).value_or(""); }

std::optional<Seat> read_seat(const std::string& rank_name, const std::string& size_name) {
  if (!variable(rank_name) || !variable(size_name)) return std::nullopt;
  const int size = whole_variable(size_name, 1, most_ranks).value_or(1);
  return Seat{whole_variable(rank_name, 0, size - 1).value_or(0), size};
}

bool all_are_local(const std::string& local_size_name, Seat seat) {
  return whole_variable(local_size_name, 0, INT_MAX) == seat.size;
}

std::optional<Launch> under_plait() {
  if (variable("PLAIT_RANK").has_value() != variable("PLAIT_SIZE").has_value()) {
    throw Error(ErrorKind::invalid_argument,
                "PLAIT_RANK, PLAIT_SIZE and PLAIT_ROOT go together, but not all are set");
  }
  const auto seat = read_seat("PLAIT_RANK", "PLAIT_SIZE");
  if (!seat) return std::nullopt;
  return Launch{.seat = *seat, .launcher = "PLAIT_RANK and PLAIT_SIZE"};
}

/// MASTER_PORT is torch's own, so it only tells jobs apart.
std::optional<Launch> under_torchrun() {
  const auto seat = read_seat("RANK", "WORLD_SIZE");
  if (!seat) return std::nullopt;
  return Launch{.seat = *seat,
                .job = fmt::format("torch {} {} {}", text("MASTER_PORT"),
                                   text("TORCHELASTIC_RUN_ID"), text("TORCHELASTIC_RESTART_COUNT")),
                .on_one_host = all_are_local("LOCAL_WORLD_SIZE", *seat),
                .launcher = "RANK and WORLD_SIZE"};
}

std::optional<Launch> under_open_mpi() {
  const auto seat = read_seat("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE");
  if (!seat) return std::nullopt;
  return Launch{
      .seat = *seat,
      .job = fmt::format("ompi {} {}", text("PMIX_NAMESPACE"), text("OMPI_MCA_ess_base_jobid")),
      .on_one_host = all_are_local("OMPI_COMM_WORLD_LOCAL_SIZE", *seat),
      .root_host = first_host_of(text("SLURM_JOB_NODELIST")),
      .launcher = "Open MPI's mpirun"};
}

/// Hydra puts no job name in the environment. But the proxy that made our PMI socket was told at
/// which port of which host this job's mpirun listens.
std::string hydra_job(bool on_one_host) {
  ucred proxy{.pid = ::getppid(), .uid = 0, .gid = 0};
  socklen_t length = sizeof proxy;
  ::getsockopt(whole_variable("PMI_FD", 0, INT_MAX).value_or(-1), SOL_SOCKET, SO_PEERCRED, &proxy,
               &length);
  if (on_one_host) return fmt::format("hydra {}", proxy.pid);
  std::ifstream arguments(fmt::format("/proc/{}/cmdline", proxy.pid));
  std::string argument;
  while (std::getline(arguments, argument, '\0') && argument != "--control-port") {
  }
  return std::getline(arguments, argument, '\0') ? "hydra " + argument : "hydra";
}

std::optional<Launch> under_mpich() {
  const auto seat = read_seat("PMI_RANK", "PMI_SIZE");
  // srun sets these too, but not the count of local ranks.
  if (!seat || (!variable("MPI_LOCALNRANKS") && variable("SLURM_STEP_ID"))) return std::nullopt;
  const bool on_one_host = all_are_local("MPI_LOCALNRANKS", *seat);
  return Launch{.seat = *seat,
                .job = hydra_job(on_one_host),
                .on_one_host = on_one_host,
                .root_host = first_host_of(text("SLURM_JOB_NODELIST")),
                .launcher = "MPICH's mpirun"};
}

/// A batch script has SLURM_PROCID and SLURM_NTASKS too, but no step: it is one process.
std::optional<Launch> under_slurm() {
  const auto seat = read_seat(
      "SLURM_PROCID", variable("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS");
  if (!seat || !variable("SLURM_STEP_ID")) return std::nullopt;
  return Launch{.seat = *seat,
                .job = fmt::format("slurm {} {}", text("SLURM_JOB_ID"), text("SLURM_STEP_ID")),
                .on_one_host = variable("SLURM_STEP_NUM_NODES") == "1",
                .root_host = first_host_of(
                    variable("SLURM_STEP_NODELIST").value_or(text("SLURM_JOB_NODELIST"))),
                .launcher = "srun"};
}

}  // namespace

Launch read_launch() {
  for (const auto read : {under_plait, under_torchrun, under_open_mpi, under_mpich, under_slurm}) {
    if (std::optional<Launch> launch = read()) return std::move(*launch);
  }
  return {};
}

MeetingPoint meeting_point_of(const Launch& launch) {
  if (const auto root = variable("PLAIT_ROOT"))
    return MeetingPoint::at(*root, launch.job, "PLAIT_ROOT");
  if (launch.on_one_host || launch.seat.size == 1) return MeetingPoint::on_this_host(launch.job);
  if (const auto master = variable("MASTER_ADDR"))
    return MeetingPoint::at(*master, launch.job, "MASTER_ADDR");
  if (!launch.root_host.empty())
    return MeetingPoint::at(launch.root_host, launch.job, "rank 0's host");
  throw Error(ErrorKind::invalid_argument,
              fmt::format("this job has {} ranks by {}, but nothing says where rank 0 runs: set "
                          "PLAIT_ROOT to its host on all ranks",
                          launch.seat.size, launch.launcher));
}

MeetingPoint meeting_point_of(const std::string& job, const std::string& host, std::uint16_t port,
                              bool one_server) {
  if (const auto root = variable("PLAIT_ROOT")) return MeetingPoint::at(*root, job, "PLAIT_ROOT");
  if (one_server) return MeetingPoint::on_this_host(fmt::format("{} {}", job, port));
  if (!host.empty())
    return MeetingPoint::at(tcp_address({host, port}), job, "the host_ip of rank 0's server");
  throw Error(ErrorKind::invalid_argument,
              "the rank table gives rank 0's server no host_ip: add it, or set PLAIT_ROOT to that "
              "host on all ranks");
}

std::string first_host_of(const std::string& node_list) {
  std::string host;
  for (std::size_t at = 0; at < node_list.size() && node_list[at] != ','; ++at) {
    if (node_list[at] != '[') {
      host += node_list[at];
      continue;
    }
    host += node_list.substr(at + 1, node_list.find_first_of("-,]", at) - at - 1);
    at = std::min(node_list.find(']', at), node_list.size());
  }
  return host;
}

}  // namespace plait
