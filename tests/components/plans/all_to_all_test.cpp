// All-to-all through the levels.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "interfaces/collective/analysis/simulator.hpp"
#include "plait/error.hpp"
#include "tests/components/plans/planned.hpp"
#include "tests/support/sanitized.hpp"

namespace plait {
namespace {

using enum Collective;
using testing::Each;
using testing::StartsWith;

Topology over_tcp(Topology topology) {
  topology.costs = {{{0.15, 0.03, 10}, {10, 5, 2.5}, {10, 5, 2.5}}};
  return topology;
}

std::vector<std::string> candidates_for(Collective collective, const std::string& setting) {
  std::vector<std::string> names;
  const Planned planned(collective, even_topology(1, 3, 2), setting);
  for (const Candidate& candidate : planned.planning.candidates())
    names.push_back(candidate.recipe.name());
  return names;
}

TEST(RelayedAllToAll, IsRightAndFitsItsScratchOnUnevenTopologies) {
  for (int seed = 0; seed < (PLAIT_SANITIZED ? 4 : 25); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937 random(seed);
    Problem problem = problem_for(all_to_all, random_topology(random), "AHC");
    problem.scratch_bytes = 16384;
    const Planned planned(problem);
    for (const Candidate& candidate : planned.planning.candidates()) {
      ASSERT_NO_FATAL_FAILURE(expect_right(planned, candidate, random));
      for (int rank = 0; rank < planned.ranks; ++rank) {
        const Plan plan = planned.planning.plan(candidate, rank, 0, true);
        ASSERT_LE(plan.scratch_slots * plan.segment_bytes, problem.scratch_bytes) << plan.algorithm;
      }
    }
  }
}

TEST(RelayedAllToAll, TalksOnlyToItsOwnPositionOnOtherServers) {
  const Planned planned(all_to_all, even_topology(2, 3, 4), "level0:mesh;level1:mesh;level2:mesh");
  EXPECT_EQ(peers_of(planned.plan(5)), (std::vector{1, 4, 6, 7, 9, 17}));
  std::vector<std::uint64_t> blocks;
  for (const StepOutline& step : planned.steps(5, 1)) blocks.push_back(step.sent.bytes);
  // Of the 24 that it has, it keeps a quarter, a third and a half.
  EXPECT_EQ(blocks, (std::vector<std::uint64_t>{18, 16, 12}));
}

TEST(RelayedAllToAll, IsChosenForSmallBlocksOverTcpAlone) {
  const Topology topology = over_tcp(even_topology(1, 4, 8));
  const Planned planned(all_to_all, topology, "");
  EXPECT_EQ(planned.choice_for(32 * 256), "level0:mesh;level1:mesh");
  EXPECT_EQ(planned.choice_for(32 << 20), "flat:mesh");
  const auto simulated = [&](const char* setting) {
    return simulate_us(Planned(all_to_all, topology, setting).job(), topology, {32 * 256});
  };
  EXPECT_LT(2 * simulated("level0:mesh;level1:mesh"), simulated("flat:mesh"));
  // Over RDMA every block is a message, whichever way it goes.
  Topology rdma = topology;
  rdma.links[1] = LinkKind::verbs;
  rdma.costs[1] = {2, 0.3, 12};
  EXPECT_EQ(Planned(all_to_all, rdma, "").choice_for(32 * 256), "flat:mesh");
}

TEST(RelayedAllToAll, APipelineSendsToOneServerWhileItGathersForTheNext) {
  Topology topology = even_topology(1, 8, 4);
  topology.costs = {{{0.1, 0.01, 1}, {0.1, 0.01, 1}, {}}};
  const auto time_of = [&](const char* setting) {
    return simulate_us(Planned(all_to_all, topology, setting).job(), topology, {32 * 10000, 1e9});
  };
  // Level 0 takes 30 us for each of 8 servers, and level 1 takes 40 for each of 7.
  EXPECT_LT(time_of("alltoall=level0:NA;level1:pipeline"), (4 * 30) + (7 * 40));
  EXPECT_GT(time_of("level0:mesh;level1:pairwise"), (8 * 30) + (7 * 40));
  std::vector<int> levels;
  for (const StepOutline& step :
       Planned(all_to_all, even_topology(1, 3, 2), "level1:pipeline").steps(0, 1))
    levels.push_back(step.level);
  EXPECT_EQ(levels, (std::vector{0, 1, 0, 1, 0}));
}

TEST(RelayedAllToAll, IsForcedOnlyByASettingThatMeansLevels) {
  for (const char* setting : {"level1:pipeline", "AHC", "level0:mesh;level1:pairwise"})
    EXPECT_THAT(candidates_for(all_to_all, setting), Each(StartsWith("level0:"))) << setting;
  for (const char* setting : {"pairwise", "alltoall=level0:NA;level1:pairwise"}) {
    EXPECT_THAT(
        candidates_for(all_to_all, setting),
        testing::AllOf(testing::Contains("flat:pairwise"), Each(testing::EndsWith("pairwise"))));
  }
  EXPECT_EQ(candidates_for(all_to_all, "level0:ring;level1:NHR"), candidates_for(all_to_all, ""));
  EXPECT_THAT(candidates_for(all_to_all, "flat:NA"), Each(StartsWith("flat:")));
}

TEST(RelayedAllToAll, IsNeverUsedForUnevenBlocks) {
  for (const Collective collective : {all_to_all_v, all_to_all_vc}) {
    EXPECT_EQ(candidates_for(collective, "alltoall=level0:NA;level1:pipeline"),
              (std::vector<std::string>{"flat:mesh", "flat:pairwise"}));
  }
  const Planned relayed(all_to_all, even_topology(1, 2, 2), "AHC");
  const JobGraph uneven(all_to_all_v, 4, [&](int rank) { return relayed.plan(rank); });
  EXPECT_THAT([&] { check_plans(uneven, {}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("the length of")));
}

TEST(RelayedAllToAll, GivesWayWhereItsScratchCannotFit) {
  // Rank 0 would relay what all of its server sends to the 64 servers of one rank.
  Topology topology = even_topology(1, 1, 64);
  for (int rank = 64; rank < 128; ++rank) topology.super_pods[0].push_back({rank});
  Problem problem = problem_for(all_to_all, topology, "AHC");
  problem.scratch_bytes = 16384;
  EXPECT_EQ(Planned(problem).choice_for(1024), "flat:mesh");
}

}  // namespace
}  // namespace plait
