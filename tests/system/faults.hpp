#pragma once

// What the tests of deaths, late ranks, mismatches, aborts and recovery share.

#include <gmock/gmock.h>

#include <fstream>
#include <thread>

#include "tests/system/collective_check.hpp"
#include "tests/system/process_suite.hpp"

namespace plait {

inline std::string named(int rank) { return "rank " + std::to_string(rank); }

inline std::vector<int> gather(Communicator& group, int own) {
  std::vector<int> all(group.size());
  group.all_gather(std::span(&own, 1), all, patience);
  return all;
}

inline void wait_for_failure(Communicator& group) {
  std::array<int, 1> nothing{};
  group.receive(nothing, any_rank, 99);
}

inline void stop(pid_t process) {
  ::kill(process, SIGSTOP);
  eventually([&] {
    std::string status;
    std::getline(std::ifstream("/proc/" + std::to_string(process) + "/stat"), status);
    return status.find(") T ") != std::string::npos;
  });
}

// Of six ranks, 0 and 3 are no neighbours on the control channel.
inline void leave_0_and_3(Rank& self) {
  self.world.barrier();
  if (self.rank % 3 != 0) self.leave();
  self.meet();
}

}  // namespace plait
