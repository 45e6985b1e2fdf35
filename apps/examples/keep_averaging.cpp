// Keeps averaging while a rank is killed and comes back.
// Run it with: plait launch --ranks 3 -- ./keep_averaging [RANK_TO_KILL]
//
// A launcher ends the job when one of its processes dies. So each of those only supervises a
// worker, and starts another if that is killed.
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <future>
#include <string>
#include <thread>

#include "plait/plait.hpp"

namespace {

using namespace std::chrono_literals;

constexpr int fatal_step = 5;
constexpr int last_step = 20;

void work(const std::string& victim) {
  const plait::Runtime runtime;
  const auto join_everyone = [&] { return plait::Communicator::from_environment(runtime); };
  plait::Communicator group = join_everyone();
  const int own_rank = group.rank();
  // While a rank is missing, the next full group waits for it in the background.
  std::future<plait::Communicator> full_group;

  for (int step = 0;; ++step) {
    if (step == fatal_step && std::to_string(own_rank) == victim) std::raise(SIGKILL);
    try {
      // A rank that is new learns the step, and all change groups at the same one.
      const bool waiting =
          full_group.valid() && full_group.wait_for(0s) != std::future_status::ready;
      std::array agreed{step, waiting ? 1 : 0};
      group.all_reduce(agreed, agreed, plait::Op::max);
      step = agreed[0];

      std::array value{static_cast<float>(own_rank + 1)};
      group.all_reduce(value, value, plait::Op::avg);
      const bool done = step >= last_step && !full_group.valid();
      if (group.rank() == 0) {
        const std::string when = done ? "done" : "step " + std::to_string(step);
        std::printf("%s: %d ranks average %g\n", when.c_str(), group.size(), value[0]);
      }
      if (done) return;
      if (full_group.valid() && agreed[1] == 0) group = full_group.get();
      std::this_thread::sleep_for(10ms);
    } catch (const plait::Error& error) {
      if (error.kind() != plait::ErrorKind::peer_lost || full_group.valid()) throw;
      group = group.shrink();
      if (group.rank() == 0) std::printf("step %d: %s\n", step, error.what());
      full_group = std::async(std::launch::async, join_everyone);
    }
  }
}

}  // namespace

int main(int count, char** arguments) {
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
  for (std::string victim = count > 1 ? arguments[1] : "0";; victim = "none") {
    const pid_t worker = ::fork();
    if (worker == 0) {
      try {
        work(victim);
        return 0;
      } catch (const plait::Error& error) {
        std::fprintf(stderr, "%s\n", error.what());
        return 1;
      }
    }
    int status = 0;
    if (worker < 0 || ::waitpid(worker, &status, 0) < 0) return 1;
    if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL) return status == 0 ? 0 : 1;
    std::this_thread::sleep_for(50ms);
  }
}
