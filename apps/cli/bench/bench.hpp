#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plait/communicator.hpp"

namespace plait {

/// The command line of `plait bench`.
struct BenchOptions {
  std::string collective;
  std::optional<int> ranks;
  std::string topology;
  std::string rank_table;
  std::optional<std::string> min_bytes;
  std::optional<std::string> max_bytes;
  int step_factor = 4;
  std::optional<int> iterations;
  int warmup_iterations = 1;
  std::string type = "fp32";
  std::string op = "sum";
  int root = 0;
  CommunicatorOptions communicator;
  std::string buffers = "private";
  /// If not empty, it stands in for `buffers`.
  std::string device;
  bool compare = false;
  bool json = false;
  /// The arguments that make `plait` run this same benchmark as one rank of a job.
  std::vector<std::string> rank_arguments;
};

/// `plait bench`: checks and times one collective over a range of sizes. Returns the exit code.
int run_bench(const BenchOptions& options);

}  // namespace plait
