#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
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
      : collective(problem.collective),
        ranks(problem.topology.size()),
        planning(problem, algorithms) {}
  Planned(Collective which, Topology topology, std::string setting)
      : Planned(problem_for(which, std::move(topology), std::move(setting))) {}

  [[nodiscard]] const Candidate& first() const { return planning.candidates().front(); }
  [[nodiscard]] std::string choice_for(std::uint64_t bytes) const {
    return planning.choose(bytes).candidate->recipe.name();
  }
  [[nodiscard]] Plan plan(int rank, bool in_place = false) const {
    return planning.plan(first(), rank, 0, in_place);
  }
  [[nodiscard]] JobGraph job() const {
    return {collective, ranks, [&](int rank) { return plan(rank); }};
  }
  [[nodiscard]] std::vector<StepOutline> steps(int rank, std::uint64_t block_bytes) const {
    return outline(planning.script(first(), rank, 0), SliceLengths(block_bytes, plan(rank).parts));
  }

  Collective collective;
  int ranks;
  Algorithms algorithms = builtin_algorithms();
  Planning planning;
};

/// Out of place, in place, and mixed. Each comes with another root.
inline void expect_right(const Planned& planned, const Candidate& candidate, std::mt19937& random) {
  const Planning& planning = planned.planning;
  for (const auto in_place : {0UL, ~0UL, static_cast<unsigned long>(random())}) {
    const int root = static_cast<int>(random() % planned.ranks);
    const auto plan_of = [&](int rank) {
      return planning.plan(candidate, rank, root, (in_place >> (rank % 32U) & 1U) != 0);
    };
    ASSERT_NO_THROW(
        check_plans({planned.collective, planned.ranks, plan_of}, planning.claim(candidate, root)))
        << planned.ranks << " ranks, root " << root << ", in place " << in_place;
  }
}

/// Up to 3x3x4, with the ranks shuffled.
inline Topology random_topology(std::mt19937& random) {
  Topology topology = even_topology(static_cast<int>(1 + (random() % 3)), 3, 4);
  for (Topology::SuperPod& pod : topology.super_pods) {
    pod.resize(1 + (random() % 3));
    for (Topology::Server& server : pod) server.resize(1 + (random() % 4));
  }
  std::vector<int> ranks(topology.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  std::ranges::shuffle(ranks, random);
  auto next = ranks.begin();
  for (Topology::SuperPod& pod : topology.super_pods) {
    for (Topology::Server& server : pod) std::ranges::generate(server, [&] { return *next++; });
  }
  return topology;
}

}  // namespace plait
