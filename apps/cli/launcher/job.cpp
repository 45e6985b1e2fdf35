// A job is three generations of processes: the launcher (this file), a supervisor, and the ranks.
// The launcher is the one that the user sees and signals. The supervisor is there because a process
// that gets SIGKILL cannot clean up after itself: whichever of the two survives ends the rest.

#include "apps/cli/launcher/job.hpp"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <system_error>

#include "apps/cli/failure.hpp"
#include "apps/cli/launcher/children.hpp"
#include "apps/cli/launcher/rank_starter.hpp"
#include "apps/cli/launcher/report_pipe.hpp"
#include "apps/cli/launcher/supervisor.hpp"
#include "platform/os/variables.hpp"
#include "platform/trace/trace_file.hpp"

namespace plait {
namespace {

sigset_t watched_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGCHLD}) {
    sigaddset(&signals, signal);
  }
  return signals;
}

void relay_signals_until_exit(pid_t supervisor) {
  const sigset_t signals = watched_signals();
  while (waitpid(supervisor, nullptr, WNOHANG) == 0) {
    siginfo_t info{};
    if (sigwaitinfo(&signals, &info) > 0 && info.si_signo != SIGCHLD) {
      relay_signal(supervisor, info);
    }
  }
}

}  // namespace

int JobEnd::exit_code() const {
  switch (cause) {
    case Cause::exited:
      return value;
    case Cause::killed:
      return 128 + value;
    case Cause::not_started:
      return value == ENOENT ? 127 : 126;
    case Cause::supervisor_lost:
      break;
  }
  return exit_failed;
}

JobEnd run_job(const JobOrder& job) {
  const RankStarter starter(job);
  std::optional<TraceFile> trace;
  if (const auto path = variable("PLAIT_TRACE")) trace.emplace(*path);
  // A shell may leave us children of its own, such as the `tee` of `> >(tee log)`.
  const std::vector<pid_t> inherited = list_children();
  adopt_orphans();

  std::signal(SIGCHLD, SIG_DFL);  // If it came ignored, the kernel would discard exit codes.
  sigset_t blocked = watched_signals();
  sigaddset(&blocked, relay_carrier());
  sigprocmask(SIG_BLOCK, &blocked, nullptr);

  ReportPipe<JobEnd> report;
  const pid_t launcher = getpid();
  const pid_t supervisor = fork();
  if (supervisor < 0) throw std::system_error(errno, std::generic_category(), "cannot fork");
  if (supervisor == 0) {
    report.send(supervise(starter, launcher));
    _exit(0);
  }

  relay_signals_until_exit(supervisor);
  if (trace) trace->mend();
  if (const auto end = report.receive()) return *end;
  kill_descendants(inherited);
  return {.cause = JobEnd::Cause::supervisor_lost};
}

std::optional<std::string_view> launched_rank() {
  const char* rank = std::getenv("PLAIT_RANK");
  if (rank == nullptr) return std::nullopt;
  return rank;
}

bool is_rank_of_own_launcher() {
  const char* root = std::getenv("PLAIT_ROOT");
  return root != nullptr && std::string_view(root).starts_with(RankStarter::root_prefix);
}

std::string describe(const JobEnd& end, const JobOrder& job) {
  switch (end.cause) {
    case JobEnd::Cause::exited:
      return fmt::format("rank {} exited with code {}", end.rank, end.value);
    case JobEnd::Cause::killed:
      return fmt::format("rank {} was ended by signal {} ({})", end.rank, end.value,
                         strsignal(end.value));
    case JobEnd::Cause::not_started:
      return fmt::format("cannot run \"{}\" as rank {}: {}", job.command.front(), end.rank,
                         std::strerror(end.value));
    case JobEnd::Cause::supervisor_lost:
      break;
  }
  return "the job's supervisor process was killed, and the ranks with it";
}

}  // namespace plait
