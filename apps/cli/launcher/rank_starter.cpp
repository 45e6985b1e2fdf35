#include "apps/cli/launcher/rank_starter.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <random>
#include <system_error>
#include <utility>

#include "apps/cli/launcher/cpu_shares.hpp"
#include "apps/cli/launcher/report_pipe.hpp"
#include "platform/os/hardware.hpp"

namespace plait {
namespace {

/// The abstract socket at which rank 0 hosts start-up. It is random so that jobs do not collide.
std::string new_root() {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}{:08x}{:08x}", RankStarter::root_prefix, random(), random(),
                     random(), random());
}

bool read_nothing_from_stdin() {
  close(STDIN_FILENO);
  return open("/dev/null", O_RDONLY) == STDIN_FILENO;
}

}  // namespace

RankStarter::RankStarter(JobOrder job) : job_(std::move(job)), root_(new_root()) {
  if (job_.pin) {
    for (const Cpus& share : share_cpus(allowed_cpus(), job_.ranks)) {
      cpu_set_t& mask = cpu_shares_.emplace_back();
      for (const int cpu : share) CPU_SET(cpu, &mask);
    }
  }
  sigprocmask(SIG_BLOCK, nullptr, &signal_mask_);
}

pid_t RankStarter::start(int rank) const {
  ReportPipe<int> failure;
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category());
  if (child == 0) {
    become(rank, parent);
    failure.send(errno);
    _exit(EXIT_FAILURE);
  }
  if (const auto error = failure.receive()) {
    throw std::system_error(*error, std::generic_category());
  }
  return child;
}

void RankStarter::become(int rank, pid_t parent) const {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) return;
  if (rank != 0 && !read_nothing_from_stdin()) return;
  if (job_.pin && sched_setaffinity(0, sizeof(cpu_set_t), &cpu_shares_[rank]) != 0) return;

  setenv("PLAIT_ROOT", root_.c_str(), 1);
  for (const char* name : {"PLAIT_RANK", "RANK", "LOCAL_RANK"}) {
    setenv(name, std::to_string(rank).c_str(), 1);
  }
  for (const char* name : {"PLAIT_SIZE", "WORLD_SIZE"}) {
    setenv(name, std::to_string(job_.ranks).c_str(), 1);
  }

  std::vector<char*> arguments;
  arguments.reserve(job_.command.size() + 1);
  for (const std::string& word : job_.command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  sigprocmask(SIG_SETMASK, &signal_mask_, nullptr);
  execvp(arguments.front(), arguments.data());
}

}  // namespace plait
