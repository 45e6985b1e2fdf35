#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "components/collective_planner/outline.hpp"
#include "interfaces/collective/plan.hpp"

namespace plait {

/// What `plait plan` found.
struct PlanReport {
  struct Rival {
    std::string algorithm;
    double predicted_us;
  };

  Collective collective;
  Topology topology;
  std::uint64_t bytes;
  int rank;
  Plan plan;
  double predicted_us;
  /// Best first.
  std::vector<Rival> candidates;
  std::vector<StepOutline> steps = {};
  bool verified = false;
  bool is_lossy = false;
  std::optional<double> simulated_us = {};
};

/// Long lists are cut short unless `in_full`.
void print_text(const PlanReport& report, bool in_full);
void print_json(const PlanReport& report);
/// Writes the rank's tasks to a file, as JSON.
void export_plan(const PlanReport& report, const std::string& path);

}  // namespace plait
