#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "interfaces/graph/collectives.hpp"
#include "interfaces/host/clock.hpp"

namespace plait {

/// Turns the traces of a graph's runs into each group's gradient times.
class GradientTimer {
 public:
  /// `graph` is the user's, and each run of its compiled form writes its traces' `ready_times`.
  GradientTimer(const ir::Graph& graph, std::shared_ptr<const std::vector<TimePoint>> ready_times);

  void note_run();
  /// The medians of the latest runs.
  [[nodiscard]] std::vector<ir::GradientList> measured() const;

 private:
  std::vector<ir::GradientList> lists_;
  /// The operations of all gradients, in order, and for each its trace and its samples.
  std::vector<std::size_t> operations_;
  std::shared_ptr<const std::vector<TimePoint>> ready_times_;
  std::vector<std::vector<std::chrono::nanoseconds>> samples_;
};

/// Writes `gradient_summary.csv`.
void summarize_gradients(const ir::Graph& graph, const std::filesystem::path& folder);

}  // namespace plait
