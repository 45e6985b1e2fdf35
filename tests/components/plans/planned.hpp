#pragma once

#include <string>
#include <utility>
#include <vector>

#include "components/collective_planner/planning.hpp"
#include "interfaces/collective/analysis/job_graph.hpp"
#include "interfaces/collective/analysis/outline.hpp"

namespace plait {

inline Topology even_topology(int pods, int servers, int devices) {
  Topology topology;
  topology.super_pods.assign(pods, Topology::SuperPod(servers));
  int rank = 0;
  for (Topology::SuperPod& pod : topology.super_pods) {
    for (Topology::Server& server : pod) {
      while (std::cmp_less(server.size(), devices)) server.push_back(rank++);
    }
  }
  topology.costs.fill({.latency_us = 1, .message_us = 0.1, .bandwidth_gbs = 10});
  return topology;
}

inline Problem problem_for(Collective collective, Topology topology, std::string setting) {
  return {.topology = std::move(topology),
          .algorithm_setting = std::move(setting),
          .frame_bytes = 32768,
          .scratch_bytes = 3 << 20,
          .collective = collective,
          .type = DataType::int32};
}

/// A problem's candidates, and the plans of the first.
struct Planned {
  explicit Planned(const Problem& problem)
      : ranks(problem.topology.size()), planning(problem, algorithms) {}
  Planned(Collective collective, Topology topology, std::string setting)
      : Planned(problem_for(collective, std::move(topology), std::move(setting))) {}

  [[nodiscard]] const Candidate& first() const { return planning.candidates().front(); }
  [[nodiscard]] Plan plan(int rank, bool in_place = false) const {
    return planning.plan(first(), rank, 0, in_place);
  }
  [[nodiscard]] JobGraph job() const {
    return {planning.collective(), ranks, [&](int rank) { return plan(rank); }};
  }
  [[nodiscard]] std::vector<StepOutline> steps(int rank, std::uint64_t block_bytes) const {
    return outline(planning.script(first(), rank, 0), SliceLengths(block_bytes, plan(rank).parts));
  }

  int ranks;
  Algorithms algorithms = builtin_algorithms();
  Planning planning;
};

}  // namespace plait
