#pragma once

#include <string>

#include "apps/cli/plan/chart.hpp"
#include "apps/cli/plan/report.hpp"

namespace plait {

/// Writes the picture of a plan: a row for each rank, a column for each step, and arrows.
void export_svg(const PlanReport& report, const PlanChart& chart, const std::string& path);

}  // namespace plait
