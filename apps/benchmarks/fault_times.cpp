// Times how long after a fault the last of two survivors has its error, and how long they then
// take to shrink. Each trial is a job of three new processes, whose last rank is at fault.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string>
#include <thread>
#include <vector>

#include "plait/plait.hpp"

namespace {

using namespace std::chrono_literals;

constexpr int ranks = 3;
constexpr int culprit = ranks - 1;
constexpr std::chrono::milliseconds stop_timeout = 300ms;

enum class Fault { kill, kill_with_child, kill_large, mismatch, stop, late };

/// What the ranks of a trial write down, in memory that they share.
struct Notes {
  std::atomic<int> ready = 0;
  double fault_ms = 0;
  std::array<double, culprit> error_ms{};
  std::array<double, culprit> shrink_ms{};
  std::array<double, culprit> cpu_percent{};
};

double now_ms() {
  const auto time = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::milli>(time).count();
}

void misbehave(plait::Communicator& world, Fault fault, Notes& notes) {
  std::vector<char> ballast(fault == Fault::kill_large ? std::size_t{4} << 30U : 1, 1);
  world.broadcast(std::span(ballast).last(1), culprit);
  if (fault == Fault::kill_with_child && ::fork() == 0) {
    std::this_thread::sleep_for(2s);
    ::_exit(0);
  }
  ++notes.ready;
  while (notes.ready < ranks) std::this_thread::sleep_for(1ms);
  std::this_thread::sleep_for(fault == Fault::late ? 2s : 30ms);
  notes.fault_ms = now_ms();
  if (fault == Fault::stop) std::raise(SIGSTOP);
  if (fault != Fault::mismatch && fault != Fault::late) std::raise(SIGKILL);
  std::vector<float> values(fault == Fault::mismatch ? 1025 : 1024);
  try {
    world.all_reduce(values, values);
  } catch (const plait::Error&) {
    // The survivors report it.
  }
}

void survive(plait::Communicator& world, Fault fault, Notes& notes) {
  const int rank = world.rank();
  std::array<char, 1> byte{};
  world.broadcast(byte, culprit);
  ++notes.ready;
  std::vector<float> values(1024);
  const double start_ms = now_ms();
  const std::clock_t start_cpu = std::clock();
  try {
    world.all_reduce(values, values, plait::Op::sum, fault == Fault::stop ? stop_timeout : 60s);
    const double cpu_ms = 1e3 * static_cast<double>(std::clock() - start_cpu) / CLOCKS_PER_SEC;
    notes.cpu_percent[rank] = 100 * cpu_ms / (now_ms() - start_ms);
  } catch (const plait::Error&) {
    const double error_ms = now_ms();
    const double since = fault == Fault::stop ? start_ms + stop_timeout.count() : notes.fault_ms;
    notes.error_ms[rank] = error_ms - since;
    world.shrink().barrier();
    notes.shrink_ms[rank] = now_ms() - error_ms;
  }
}

[[noreturn]] void become_rank(int rank, const char* transport, Fault fault, Notes& notes) {
  ::setenv("PLAIT_RANK", std::to_string(rank).c_str(), 1);
  {
    auto world = plait::Communicator::from_environment(plait::Runtime(), {.transport = transport});
    std::vector<float> values(1024);
    world.all_reduce(values, values);
    (rank == culprit ? misbehave : survive)(world, fault, notes);
  }
  ::_exit(0);
}

void run_trial(const char* transport, Fault fault, Notes& notes) {
  std::fflush(nullptr);
  std::array<pid_t, ranks> processes{};
  for (int rank = 0; rank < ranks; ++rank) {
    processes[rank] = ::fork();
    if (processes[rank] < 0) std::exit(1);
    if (processes[rank] == 0) become_rank(rank, transport, fault, notes);
  }
  bool failed = false;
  for (int rank = 0; rank < ranks; ++rank) {
    if (rank == culprit) ::kill(processes[rank], SIGKILL);
    int status = 0;
    ::waitpid(processes[rank], &status, 0);
    failed = failed || (rank != culprit && status != 0);
  }
  if (failed) std::exit(1);
}

}  // namespace

int main() {
  void* page =
      ::mmap(nullptr, sizeof(Notes), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return 1;
  ::setenv("PLAIT_SIZE", std::to_string(ranks).c_str(), 1);
  ::setenv("PLAIT_ROOT", ("unix:plait-fault-times-" + std::to_string(::getpid())).c_str(), 1);
  const auto trial = [&](const char* transport, Fault fault) -> const Notes& {
    Notes& notes = *new (page) Notes;
    run_trial(transport, fault, notes);
    return notes;
  };
  const double percent = std::ranges::max(trial("shm", Fault::late).cpu_percent);
  std::printf(
      "Table: From a fault to the last survivor's error, and from there to the end of `shrink`, in "
      "ms. A rank that waits 2 s for a late peer uses %.2f %% of a core\n\n"
      "| the third rank | error, shared memory | `shrink` | error, TCP | `shrink` |\n"
      "|---|---|---|---|---|\n",
      percent);
  for (const auto& [fault, name] : {std::pair{Fault::kill, "is killed"},
                                    {Fault::kill_with_child, "is killed, and its child lives"},
                                    {Fault::kill_large, "is killed with 4 GiB in use"},
                                    {Fault::mismatch, "gives another count"},
                                    {Fault::stop, "is stopped (counted from the timeout)"}}) {
    std::printf("| %s |", name);
    for (const char* transport : {"shm", "tcp"}) {
      const Notes& notes = trial(transport, fault);
      std::printf(" %.1f | %.0f |", std::ranges::max(notes.error_ms),
                  std::ranges::max(notes.shrink_ms));
    }
    std::puts("");
  }
}
