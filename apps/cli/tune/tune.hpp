#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plait/communicator.hpp"

namespace plait {

/// The command line of `plait tune`.
struct TuneOptions {
  std::string profile;
  std::string model;
  /// Both or neither.
  std::optional<double> latency_us;
  std::optional<double> bandwidth_gbs;
  std::string topology;
  std::string rank_table;
  std::optional<int> ranks;
  CommunicatorOptions communicator;
  bool json = false;
  /// The arguments that make `plait` do the same as one rank of a job.
  std::vector<std::string> rank_arguments;
};

/// `plait tune`: finds and shows the best split of a profile. Returns the exit code.
int run_tune(const TuneOptions& options);

}  // namespace plait
