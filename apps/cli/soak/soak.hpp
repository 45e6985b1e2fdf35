#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plait/communicator.hpp"

namespace plait {

/// The command line of `plait soak`.
struct SoakOptions {
  std::optional<int> ranks;
  std::string topology;
  CommunicatorOptions communicator;
  int calls = 10'000;
  int seed = 1;
  bool json = false;
  /// The arguments that make `plait` run this same soak as one rank of a job.
  std::vector<std::string> rank_arguments;
};

/// `plait soak`: makes random calls and checks every value. Returns the exit code.
int run_soak(const SoakOptions& options);

}  // namespace plait
