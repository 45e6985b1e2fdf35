#pragma once

#include <string>

#include "tests/support/child.hpp"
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

}  // namespace plait
