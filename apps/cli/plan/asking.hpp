#pragma once

// What the actors make of a job that does not run.

#include <cstdint>
#include <memory>
#include <string>

#include "apps/cli/command_actors.hpp"
#include "interfaces/collective/analysis/job_plans.hpp"
#include "interfaces/collective/limits.hpp"

namespace plait {

struct PlannedCall {
  Topology topology;
  std::string algorithm = {};
  int buffer_mib = default_buffer_mib;
  bool strict = false;
  Collective collective = Collective::all_reduce;
  DataType type = DataType::fp32;
  Op op = Op::sum;
  int root = 0;
  bool in_place = false;
  std::uint64_t bytes = 0;
};

/// The layout with each level's usual link, and what that is taken to cost. Each server has
/// so many `sockets`.
Topology ask_for_topology(CommandActors& host, const std::vector<Topology::SuperPod>& layout,
                          int sockets = 1);

/// `host` must outlive the result.
std::shared_ptr<JobPlans> ask_for_plans(CommandActors& host, const PlannedCall& call);

}  // namespace plait
