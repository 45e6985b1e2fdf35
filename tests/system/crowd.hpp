#pragma once

// Jobs of real programs, whose ranks a test starts one by one.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <list>

#include "platform/os/variables.hpp"
#include "tests/support/process.hpp"

namespace plait {

using Words = std::vector<std::string>;

inline std::string first_program() { return variable("PLAIT_FIRST_PROGRAM").value(); }

/// Processes that run side by side.
class Crowd {
 public:
  void start(const Words& command, Words variables) {
    variables.insert(variables.begin(), "PLAIT_CONNECT_TIMEOUT=60");
    processes_.emplace_back(command, ProcessOptions{.variables = variables});
  }

  /// Their outputs together, and the last exit code that is not 0.
  ProcessResult finish() {
    ProcessResult all;
    for (Process& process : processes_) {
      const ProcessResult result = process.finish();
      all = {result.exit_code != 0 ? result.exit_code : all.exit_code, all.output + result.output,
             all.errors + result.errors};
    }
    processes_.clear();
    return all;
  }

 private:
  std::list<Process> processes_;
};

/// That the ranks of `first_program` were one job of this size.
inline void expect_sums(const ProcessResult& result, int size) {
  EXPECT_EQ(result.exit_code, 0) << result.errors;
  for (int rank = 0; rank < size; ++rank) {
    EXPECT_THAT(result.output, testing::HasSubstr(fmt::format("rank {} of {}: the sum is {}", rank,
                                                              size, size * (size + 1) / 2)));
  }
}

inline Words seat(int rank, int size, const std::string& root, const Words& more = {}) {
  Words variables{fmt::format("PLAIT_RANK={}", rank), fmt::format("PLAIT_SIZE={}", size),
                  "PLAIT_ROOT=" + root};
  variables.insert(variables.end(), more.begin(), more.end());
  return variables;
}

}  // namespace plait
