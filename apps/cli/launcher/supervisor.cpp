// The ranks stay in the launcher's process group, so the terminal treats them like any pipeline:
// rank 0 can read it, and Ctrl-C and Ctrl-Z reach them all directly. The supervisor leaves that
// group, so that it survives whatever is sent there.

#include "apps/cli/launcher/supervisor.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <ctime>
#include <map>
#include <set>
#include <system_error>

#include "apps/cli/launcher/children.hpp"

namespace plait {
namespace {

using SteadyClock = std::chrono::steady_clock;

/// After a rank has failed, the time that the others get to notice and say what they saw.
constexpr std::chrono::seconds report_time{1};
/// The time from SIGTERM to SIGKILL.
constexpr std::chrono::seconds terminate_time{3};

/// Added to the number of a relayed signal that the whole process group has got.
constexpr int from_terminal = 1 << 8;

class Supervisor {
 public:
  explicit Supervisor(pid_t launcher) : launcher_(launcher), job_group_(getpgrp()) {
    adopt_orphans();
    prctl(PR_SET_PDEATHSIG, SIGCHLD);
  }

  JobEnd run(const RankStarter& starter) {
    if (start_ranks(starter)) {
      setpgid(0, 0);
      while (!ranks_.empty() && !failed() && wait(SteadyClock::time_point::max())) {
      }
      const auto deadline = SteadyClock::now() + report_time;
      while (!ranks_.empty() && wait(deadline)) {
      }
    }
    terminate_descendants();
    kill_descendants();
    return end_;
  }

 private:
  [[nodiscard]] bool failed() const { return end_.exit_code() != 0; }

  bool start_ranks(const RankStarter& starter) {
    for (int rank = 0; rank < starter.ranks() && !failed(); ++rank) {
      try {
        ranks_.emplace(starter.start(rank), rank);
      } catch (const std::system_error& error) {
        end_ = {JobEnd::Cause::not_started, error.code().value(), rank};
      }
    }
    return !failed();
  }

  void terminate_descendants() {
    const auto deadline = SteadyClock::now() + terminate_time;
    std::set<pid_t> told;
    do {
      const std::vector<pid_t> children = list_children();
      if (children.empty()) return;
      for (const pid_t child : children) {
        if (told.insert(child).second) kill(child, SIGTERM);
      }
    } while (wait(deadline));
  }

  /// Handles the next signal. False if there is no reason to wait any longer.
  bool wait(SteadyClock::time_point deadline) {
    const std::chrono::nanoseconds left = deadline - SteadyClock::now();
    if (left.count() <= 0 || getppid() != launcher_) return false;
    const timespec timeout{left.count() / std::nano::den, left.count() % std::nano::den};

    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, relay_carrier());
    siginfo_t info{};
    const int signal = sigtimedwait(&signals, &info, &timeout);
    if (signal == relay_carrier()) deliver(info.si_value.sival_int);
    if (signal == SIGCHLD) {
      // Several deaths merge into one signal, which names the first of them.
      if (ranks_.contains(info.si_pid)) reap(info.si_pid);
      while (reap(-1)) {
      }
    }
    return true;
  }

  void deliver(int relayed) const {
    for (const auto& [process, rank] : ranks_) {
      const bool has_it = relayed >= from_terminal && getpgid(process) == job_group_;
      if (!has_it) kill(process, relayed % from_terminal);
    }
  }

  bool reap(pid_t which) {
    int status = 0;
    const pid_t process = waitpid(which, &status, WNOHANG);
    if (process <= 0) return false;
    const auto rank = ranks_.extract(process);
    if (rank && !failed()) {
      end_ = WIFSIGNALED(status)
                 ? JobEnd{JobEnd::Cause::killed, WTERMSIG(status), rank.mapped()}
                 : JobEnd{JobEnd::Cause::exited, WEXITSTATUS(status), rank.mapped()};
    }
    return true;
  }

  pid_t launcher_;
  pid_t job_group_;
  std::map<pid_t, int> ranks_;  ///< Those that still run.
  JobEnd end_;
};

}  // namespace

JobEnd supervise(const RankStarter& starter, pid_t launcher) {
  return Supervisor(launcher).run(starter);
}

void relay_signal(pid_t supervisor, const siginfo_t& received) {
  // The kernel also sends SIGHUP for a terminal, but to the session leader alone.
  const bool typed = received.si_code == SI_KERNEL && received.si_signo != SIGHUP;
  sigqueue(supervisor, relay_carrier(),
           sigval{.sival_int = received.si_signo + (typed ? from_terminal : 0)});
}

}  // namespace plait
