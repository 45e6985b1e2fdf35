#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "apps/cli/bench/bench.hpp"
#include "apps/cli/measure/workload.hpp"

namespace plait {

/// The calls that a command line of `plait bench` names, in Plait's words or those of nccl-tests.
class BenchedCalls {
 public:
  /// Refuses a name that it does not know.
  explicit BenchedCalls(const BenchOptions& options);

  /// Refuses a number of ranks on which the calls cannot be made.
  void check_ranks(int ranks) const;

  /// By type, then operation, then root.
  [[nodiscard]] std::vector<Workload> workloads(int rank, int ranks) const;

  [[nodiscard]] const std::string& title() const { return title_; }
  [[nodiscard]] bool is_barrier() const { return collective_ == Collective::barrier; }
  /// An all-gather that is made of sends and receives, between ranks that differ in one bit.
  [[nodiscard]] bool is_hypercube() const { return title_ == hypercube_name; }

  static constexpr std::string_view hypercube_name = "hypercube";

 private:
  std::string title_;
  std::optional<Collective> collective_;
  std::vector<std::pair<DataType, Op>> forms_;
  /// None stands for each in turn.
  std::optional<int> root_;
};

}  // namespace plait
