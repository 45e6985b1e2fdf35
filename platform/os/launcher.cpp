#include "platform/os/launcher.hpp"

#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <vector>

#include "interfaces/collective/limits.hpp"
#include "plait/error.hpp"
#include "platform/os/ancestors.hpp"
#include "platform/os/variables.hpp"

namespace plait {
namespace {

using Names = std::vector<const char*>;

std::string text(const std::string& name) { return variable(name).value_or(""); }

/// The values of those that are set.
std::string job_from(const Names& names) {
  std::string job;
  for (const char* name : names) {
    if (const auto value = variable(name)) job += fmt::format("{}={} ", name, *value);
  }
  return job;
}

Seat read_seat(const std::string& rank_name, const std::string& size_name) {
  const int size = whole_variable(size_name, 1, most_ranks).value_or(1);
  return {whole_variable(rank_name, 0, size - 1).value_or(0), size};
}

bool all_are_local(const std::string& local_size_name, Seat seat) {
  return whole_variable(local_size_name, 0, INT_MAX) == seat.size;
}

Launch under_plait() {
  if (!variable("PLAIT_RANK") || !variable("PLAIT_SIZE")) {
    throw Error(ErrorKind::invalid_argument,
                "PLAIT_RANK, PLAIT_SIZE and PLAIT_ROOT go together, but not all are set");
  }
  return {.seat = read_seat("PLAIT_RANK", "PLAIT_SIZE"), .launcher = "PLAIT_RANK and PLAIT_SIZE"};
}

/// MASTER_PORT is torch's own, so it only tells jobs apart. The count of restarts is no part of the
/// name, since each agent counts only the failures of its own ranks.
Launch under_torchrun() {
  const Seat seat = read_seat("RANK", "WORLD_SIZE");
  return {.seat = seat,
          .job = job_from({"MASTER_PORT", "TORCHELASTIC_RUN_ID"}),
          .on_one_host = all_are_local("LOCAL_WORLD_SIZE", seat),
          .launcher = "RANK and WORLD_SIZE"};
}

Launch under_open_mpi() {
  const Seat seat = read_seat("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE");
  return {.seat = seat,
          .job = job_from({"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"}),
          .on_one_host = all_are_local("OMPI_COMM_WORLD_LOCAL_SIZE", seat),
          .root_host = first_host_of(text("SLURM_JOB_NODELIST")),
          .launcher = "Open MPI's mpirun"};
}

/// Only Intel's Hydra puts a job's name in the environment. MPICH's tells the proxy that made our
/// PMI socket at which port of which host this job's mpirun listens.
std::string hydra_job(bool on_one_host) {
  if (variable("I_MPI_HYDRA_UUID")) return job_from({"I_MPI_HYDRA_UUID"});
  ucred proxy{.pid = ::getppid(), .uid = 0, .gid = 0};
  socklen_t length = sizeof proxy;
  ::getsockopt(whole_variable("PMI_FD", 0, INT_MAX).value_or(-1), SOL_SOCKET, SO_PEERCRED, &proxy,
               &length);
  if (on_one_host) return fmt::format("hydra {}", proxy.pid);
  std::ifstream arguments(fmt::format("/proc/{}/cmdline", proxy.pid));
  std::string argument;
  while (std::getline(arguments, argument, '\0') && argument != "--control-port") {
  }
  return std::getline(arguments, argument, '\0') ? "hydra " + argument : "";
}

Launch under_hydra() {
  const Seat seat = read_seat("PMI_RANK", "PMI_SIZE");
  const bool on_one_host = all_are_local("MPI_LOCALNRANKS", seat);
  return {.seat = seat,
          .job = hydra_job(on_one_host),
          .on_one_host = on_one_host,
          .root_host = first_host_of(text("SLURM_JOB_NODELIST")),
          .launcher = "the mpirun of MPICH or Intel MPI"};
}

Launch under_slurm() {
  return {
      .seat = read_seat("SLURM_PROCID",
                        variable("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS"),
      .job = job_from({"SLURM_JOB_ID", "SLURM_STEP_ID"}),
      .on_one_host = variable("SLURM_STEP_NUM_NODES") == "1",
      .root_host =
          first_host_of(variable("SLURM_STEP_NODELIST").value_or(text("SLURM_JOB_NODELIST"))),
      .launcher = "srun"};
}

Launch without_a_size(const char* launcher, const char* remedy) {
  return {.seat = {},
          .launcher = launcher,
          .doubt = fmt::format(
              "this process was started by {}, which does not put the number of "
              "ranks in its environment: {}, or set PLAIT_RANK, PLAIT_SIZE and PLAIT_ROOT",
              launcher, remedy)};
}

Launch under_pmi_port() {
  return without_a_size("mpiexec -pmi-port or the like", "leave out -pmi-port");
}

Launch under_pmix() { return without_a_size("prterun or another PMIx launcher", "use mpirun"); }

/// A launcher whose variables are set.
struct Candidate {
  Launch (*read)();
  /// It gives these their values anew, whatever it inherits.
  Names variables;
  /// Only a rank and a size are set, as any script may do.
  bool is_bare = false;
};

/// In the order in which they count, if none is seen to be further in.
std::vector<Candidate> find_candidates() {
  const auto has = [](const char* name) { return variable(name).has_value(); };
  std::vector<Candidate> found;
  if (has("PLAIT_RANK") || has("PLAIT_SIZE"))
    found.push_back({under_plait, {"PLAIT_RANK", "PLAIT_SIZE", "PLAIT_ROOT"}, !has("PLAIT_ROOT")});
  if (has("RANK") && has("WORLD_SIZE"))
    found.push_back({under_torchrun,
                     {"RANK", "WORLD_SIZE", "TORCHELASTIC_RUN_ID"},
                     !has("TORCHELASTIC_RUN_ID")});
  const bool is_open_mpi = has("OMPI_COMM_WORLD_RANK") && has("OMPI_COMM_WORLD_SIZE");
  if (is_open_mpi) {
    found.push_back(
        {under_open_mpi, {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE"}});
  }
  // srun sets PMI_RANK too, but not the count of local ranks.
  if (has("PMI_RANK") && has("PMI_SIZE") && (has("MPI_LOCALNRANKS") || !has("SLURM_STEP_ID")))
    found.push_back({under_hydra, {"PMI_RANK", "PMI_SIZE", "PMI_FD", "MPI_LOCALNRANKS"}});
  // A batch script has SLURM_PROCID and SLURM_NTASKS too, but no step: it is one process.
  if (has("SLURM_PROCID") && has("SLURM_STEP_ID") &&
      (has("SLURM_STEP_NUM_TASKS") || has("SLURM_NTASKS")))
    found.push_back({under_slurm, {"SLURM_PROCID", "SLURM_STEP_ID", "SLURM_JOB_ID"}});
  if (has("PMI_PORT") && has("PMI_ID")) found.push_back({under_pmi_port, {"PMI_PORT", "PMI_ID"}});
  // An MPI program that runs alone makes itself PMIx's rank 0.
  if (has("PMIX_RANK") && !is_open_mpi && !text("PMIX_NAMESPACE").starts_with("slurm.") &&
      (has("PRTE_LAUNCHED") || text("PMIX_RANK") != "0"))
    found.push_back({under_pmix, {"PMIX_RANK", "PMIX_NAMESPACE"}});
  return found;
}

/// Keeps those whose variables came down through the fewest ancestors. The others belong to an
/// outer launcher, or were left in a shell.
void keep_innermost(std::vector<Candidate>& candidates) {
  for (const Environment& ancestor : environments_of_ancestors()) {
    const auto is_inherited = [&](const Candidate& candidate) {
      return std::ranges::all_of(candidate.variables, [&](const char* name) {
        const char* value = std::getenv(name);
        return value == nullptr || ancestor.contains(fmt::format("{}={}", name, value));
      });
    };
    if (std::ranges::all_of(candidates, is_inherited)) continue;
    std::erase_if(candidates, is_inherited);
    return;
  }
}

Launch without_a_launcher() {
  const auto exceeds = [](const char* name, long least) {
    return std::strtol(text(name).c_str(), nullptr, 10) > least;
  };
  if (!exceeds("RANK", 0) && !exceeds("WORLD_SIZE", 1)) return {};
  return {.seat = {},
          .doubt =
              "only one of RANK and WORLD_SIZE is set: set both, or neither for a job of one "
              "rank"};
}

Launch choose_launch() {
  const std::vector<Candidate> all = find_candidates();
  if (all.empty()) return without_a_launcher();
  std::vector<Candidate> candidates = all;
  if (candidates.size() > 1) keep_innermost(candidates);
  Launch launch = candidates.front().read();
  // Any other wrong choice ends in an error at start-up, but a rank that is alone never finds out.
  if (launch.seat.size > 1 || !launch.doubt.empty()) return launch;
  for (const Candidate& other : candidates.front().is_bare ? all : candidates) {
    const Launch rival = other.read();
    if (rival.seat.size == 1 && rival.doubt.empty()) continue;
    launch.doubt = fmt::format(
        "this job has 1 rank by {}, but was also started by {}: unset the variables that are "
        "stale, or use `plait launch --ranks 1` to make each process a job of its own",
        launch.launcher, rival.launcher);
  }
  return launch;
}

}  // namespace

Launch read_launch() {
  Launch launch = choose_launch();
  launch.job += job_from({"PLAIT_JOB"});
  launch.job_is_unique = !launch.job.empty() && launch.job != job_from({"MASTER_PORT"});
  return launch;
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
