#pragma once

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <string>

#include "tests/system/harness.hpp"

namespace plait {

/// The base of a suite whose ranks are processes, and whose tests run once for each transport.
class ProcessTest : public testing::TestWithParam<std::string> {
 protected:
  static void run(TestJob job, const RankBody& body) {
    job.hosting = Hosting::processes;
    job.options.transport = GetParam();
    run_job(job, body);
  }
};

#define PROCESS_SUITE(Suite)                                          \
  using Suite = ProcessTest; /* NOLINT(bugprone-macro-parentheses) */ \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values("shm", "tcp"),    \
                           [](const auto& test) { return test.param; })

/// Runs `body` in a forked child, and returns whether it ended with no failure and no signal.
inline bool passes_in_child(const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t child = ::fork();
  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    EXPECT_NO_THROW(body());
    std::fflush(nullptr);
    ::_exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  return child > 0 && ::waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace plait
