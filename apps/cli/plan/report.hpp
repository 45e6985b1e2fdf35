#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "interfaces/collective/analysis/job_plans.hpp"
#include "interfaces/collective/analysis/outline.hpp"
#include "interfaces/collective/plan.hpp"

namespace plait {

/// What `plait plan` found.
struct PlanReport {
  Collective collective;
  Topology topology;
  std::uint64_t bytes;
  int rank;
  Plan plan;
  double predicted_us;
  /// Best first.
  std::vector<JobPlans::Rival> candidates;
  std::vector<StepOutline> steps = {};
  bool verified = false;
  bool is_lossy = false;
  std::optional<double> simulated_us = {};
  /// Between the sockets of the rank's server, if servers have several.
  std::optional<std::uint64_t> crossing_bytes = {};
};

Topology::Server server_of(const Topology& topology, int rank);

/// Long lists are cut short unless `in_full`.
void print_text(const PlanReport& report, bool in_full);
void print_json(const PlanReport& report);
/// Writes the rank's tasks to a file, as JSON.
void export_plan(const PlanReport& report, const std::string& path);

}  // namespace plait
