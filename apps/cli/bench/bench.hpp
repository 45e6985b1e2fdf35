#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "plait/communicator.hpp"

namespace plait {

/// The command line of `plait bench`.
struct BenchOptions {
  std::string collective = "all_reduce";
  std::optional<int> ranks;
  std::string topology;
  std::string rank_table;
  /// Each of these two multiplies the ranks of a process.
  std::optional<int> threads;
  std::optional<int> devices;
  std::optional<std::string> min_bytes;
  std::optional<std::string> max_bytes;
  std::optional<int> step_factor;
  std::optional<std::string> step_bytes;
  std::optional<int> iterations;
  int warmup_iterations = 1;
  int calls_per_iteration = 1;
  /// 0 is for ever.
  int cycles = 1;
  int checks = 1;
  /// These two have the numbers of `Average` and `Waiting`.
  int average = 3;
  std::optional<int> blocking;
  bool times_issuing = false;
  int timeout_s = 0;
  std::string type = "fp32";
  std::string op = "sum";
  std::string root = "0";
  CommunicatorOptions communicator;
  std::string buffers = "private";
  int registration = 0;
  int offset_elements = 0;
  /// If not empty, it stands in for `buffers`.
  std::string device;
  bool compare = false;
  bool json = false;
  std::string json_path;
  bool timestamps = false;
  bool reports_memory = false;
  /// A sentence for each flag that was given and means nothing here.
  std::vector<std::string> ignored;
  /// The arguments that make `plait` run this same benchmark as one rank of a job.
  std::vector<std::string> rank_arguments;

  [[nodiscard]] bool has_shared_buffers() const { return buffers == "shared" || registration > 0; }
  [[nodiscard]] std::size_t most_offset_bytes() const { return offset_elements * sizeof(double); }
};

/// `plait bench`: checks and times one collective over a range of sizes. Returns the exit code.
int run_bench(const BenchOptions& options);

}  // namespace plait
