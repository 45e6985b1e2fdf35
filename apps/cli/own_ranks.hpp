#pragma once

// For commands that start copies of `plait` as their ranks.

#include <optional>
#include <string>
#include <vector>

#include "apps/cli/layout_flags.hpp"

namespace plait {

/// The ranks that --ranks, --topology or --rank-table ask for; with none of them, two.
class OwnRanks {
 public:
  OwnRanks(std::optional<int> ranks, const std::string& topology, const std::string& rank_table);

  [[nodiscard]] int count() const { return count_; }

  /// Runs `plait ARGUMENTS` as each rank, and returns the job's exit code.
  [[nodiscard]] int run(const std::vector<std::string>& arguments) const;

 private:
  int count_;
  std::optional<InheritedRankTable> table_;
};

/// Whether `Communicator::from_environment` would find a job to join.
bool is_rank_of_a_job();

}  // namespace plait
