#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

#include "interfaces/collective/analysis/checker.hpp"
#include "plait/error.hpp"
#include "tests/components/plans/planned.hpp"
#include "tests/support/sanitized.hpp"

namespace plait {
namespace {

using enum Collective;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::array all_collectives{all_reduce, reduce,  broadcast,  reduce_scatter, all_gather,
                                     gather,     scatter, all_to_all, all_to_all_v};
constexpr std::uint64_t block_bytes = 4096;

TEST(Algorithms, AreRightForOneToSeventeenRanks) {
  for (int ranks = 1; ranks <= 17; ++ranks) {
    std::mt19937 random(ranks);
    for (const Collective collective : all_collectives) {
      const Planned planned(collective, even_topology(1, 1, ranks), "");
      for (const Candidate& candidate : planned.planning.candidates())
        ASSERT_NO_FATAL_FAILURE(expect_right(planned, candidate, random));
    }
  }
}

TEST(Algorithms, AreRightOnUnevenTopologiesWithScatteredRanks) {
  for (int seed = 0; seed < (PLAIT_SANITIZED ? 8 : 40); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937 random(seed);
    const Topology topology = random_topology(random);
    for (const Collective collective : all_collectives) {
      const Planned any(collective, topology, "");
      const std::vector<Candidate>& mixes = any.planning.candidates();
      for (std::size_t i = 0; i < std::min<std::size_t>(mixes.size(), 10); ++i)
        ASSERT_NO_FATAL_FAILURE(expect_right(any, mixes[random() % mixes.size()], random));
      for (const auto& algorithm : any.algorithms) {
        if (!algorithm->serves(collective)) continue;
        const Planned one(collective, topology, std::string(algorithm->name()));
        ASSERT_NO_FATAL_FAILURE(expect_right(one, one.first(), random));
      }
    }
  }
}

TEST(Algorithms, DoubleRingsUnderARingAreRight) {
  for (const Topology& topology :
       {even_topology(1, 2, 1), even_topology(2, 1, 1), even_topology(2, 2, 4)}) {
    std::mt19937 random(topology.size());
    for (const Collective collective : {reduce_scatter, all_gather, reduce}) {
      for (const char* rings : {"double_ring", "fast_double_ring"}) {
        const Planned planned(collective, topology, fmt::format("level0:{};level1:ring", rings));
        expect_right(planned, planned.first(), random);
      }
    }
  }
}

/// For each step of rank 0, `to<from:blocks`: its peers, and how many blocks it sends.
std::string steps_of(Collective collective, const std::string& algorithm, int ranks) {
  std::vector<std::string> steps;
  for (const StepOutline& step :
       Planned(collective, even_topology(1, 1, ranks), algorithm).steps(0, block_bytes)) {
    steps.push_back(fmt::format("{}<{}:{}", fmt::join(step.sent.peers, ""),
                                fmt::join(step.received.peers, ""),
                                static_cast<double>(step.sent.bytes) / block_bytes));
  }
  return fmt::to_string(fmt::join(steps, " "));
}

std::string times(int count, const std::string& step) {
  return fmt::to_string(fmt::join(std::vector(count, step), " "));
}

TEST(Algorithms, HaveTheirPeersStepsAndBytes) {
  struct Row {
    Collective collective;
    std::string algorithm;
    std::array<std::string, 3> steps;  // At 5, 6 and 8 ranks.
  };
  const std::array<std::string, 3> mesh{"1234<1234:4", "12345<12345:5", "1234567<1234567:7"};
  const std::array ring{times(4, "1<4:1"), times(5, "1<5:1"), times(7, "1<7:1")};
  const std::array rings{times(4, "14<14:1"), times(5, "15<15:1"), times(7, "17<17:1")};
  const std::array<std::string, 3> pairs{"1<4:1 2<3:1 3<2:1 4<1:1", "1<5:1 2<4:1 3<3:1 4<2:1 5<1:1",
                                         "1<7:1 2<6:1 3<5:1 4<4:1 5<3:1 6<2:1 7<1:1"};
  std::vector<Row> rows{
      {reduce_scatter,
       "H-D_R",
       {"<1:0 2<2:2 3<3:1 1<:1", "<1:0 2<2:3 4<4:1 1<:1", "1<1:4 2<2:2 4<4:1"}},
      {all_gather,
       "H-D_R",
       {"<1:0 3<3:2 2<2:3 1<:4", "<1:0 4<4:2 2<2:3 1<:5", "4<4:1 2<2:2 1<1:4"}},
      {reduce_scatter, "NHR", {"4<1:2 3<2:1 1<4:1", "5<1:3 4<2:1 2<4:1", "7<1:4 6<2:2 4<4:1"}},
      {all_gather, "NHR_V1", {"4<1:1 2<3:1 1<4:2", "4<2:1 2<4:1 1<5:3", "4<4:1 2<6:2 1<7:4"}},
      {reduce_scatter, "NB", {"4<1:1 2<3:2 1<4:1", "4<2:2 2<4:2 1<5:1", "4<4:4 2<6:2 1<7:1"}},
      {all_gather, "NB", {"4<1:1 3<2:2 1<4:1", "5<1:1 4<2:2 2<4:2", "7<1:1 6<2:2 4<4:4"}},
      {all_to_all, "pairwise", pairs}};
  for (const Collective collective : {reduce_scatter, all_gather}) {
    rows.insert(rows.end(), {{collective, "mesh", mesh},
                             {collective, "ring", ring},
                             {collective, "pipeline", ring},
                             {collective, "double_ring", rings},
                             {collective, "fast_double_ring", rings},
                             {collective, "pairwise", pairs}});
  }
  for (const auto& [collective, algorithm, steps] : rows) {
    const std::array actual{steps_of(collective, algorithm, 5), steps_of(collective, algorithm, 6),
                            steps_of(collective, algorithm, 8)};
    EXPECT_EQ(actual, steps) << algorithm << " " << name_of(collective);
  }
}

TEST(DoubleRing, GivesEachRingHalfOfEveryStridedBlock) {
  constexpr std::uint64_t stride_bytes = 2048 * sizeof(float);
  const Planned planned(reduce_scatter, even_topology(1, 1, 4), "double_ring");
  const std::uint32_t parts = planned.plan(0).parts;
  const SliceLengths lengths(block_bytes, parts);
  std::array<std::set<std::uint64_t>, 2> starts;
  for (int rank = 0; rank < 4; ++rank) {
    for (const Action& action : planned.planning.script(planned.first(), rank, 0)) {
      if (!action.is_outgoing()) continue;
      EXPECT_EQ(lengths.of(action.slice), 2048U);
      starts[action.peer == (rank + 1) % 4 ? 0 : 1].insert(
          (action.slice / parts * stride_bytes) + (action.slice % parts * lengths.longest()));
    }
  }
  EXPECT_EQ(starts[0], (std::set<std::uint64_t>{0, 8192, 16384, 24576}));
  EXPECT_EQ(starts[1], (std::set<std::uint64_t>{2048, 10240, 18432, 26624}));
}

TEST(DoubleRing, OnlyThePlainOneCopiesLocally) {
  const auto copies = [](const char* algorithm) {
    return std::ranges::count_if(
        Planned(reduce_scatter, even_topology(1, 1, 4), algorithm).plan(0).tasks,
        [](const Task& task) {
          return std::ranges::none_of(task.sources, &Operand::is_link) &&
                 std::ranges::none_of(task.destinations, &Operand::is_link);
        });
  };
  EXPECT_EQ(copies("double_ring"), 8);
  EXPECT_EQ(copies("fast_double_ring"), 0);
}

TEST(Setting, SelectsHalvingDoublingOnLevelOne) {
  for (const Collective collective : {all_gather, reduce_scatter}) {
    Problem problem = problem_for(collective, even_topology(1, 4, 2), "level0:NA;level1:H-D_R");
    problem.type = DataType::int16;
    const Planned planned(problem);
    for (const Candidate& candidate : planned.planning.candidates())
      EXPECT_THAT(candidate.recipe.name(), testing::EndsWith(";level1:H-D_R"));
  }
}

TEST(Setting, AhcLeavesOnlyHierarchies) {
  const Planned planned(all_reduce, even_topology(1, 2, 2), "level1:AHC");
  EXPECT_GT(planned.planning.candidates().size(), 1U);
  for (const Candidate& candidate : planned.planning.candidates())
    EXPECT_FALSE(candidate.recipe.flat);
}

TEST(Strict, ReducesInRankOrderOnAnyTopology) {
  for (int seed = 0; seed < 10; ++seed) {
    std::mt19937 random(seed);
    for (const Collective collective : {all_reduce, reduce, reduce_scatter}) {
      Problem problem = problem_for(collective, random_topology(random), "allgather=ring");
      problem.strict = true;
      const Planned planned(problem);
      ASSERT_TRUE(planned.planning.needs_rank_order());
      for (const Candidate& candidate : planned.planning.candidates())
        expect_right(planned, candidate, random);
    }
  }
}

TEST(Strict, RefusesAnAlgorithmThatReducesOnTheWay) {
  const Algorithms algorithms = builtin_algorithms();
  for (const char* setting : {"ring", "level2:NHR", "reduce=flat:NB", "AHC"}) {
    EXPECT_THAT([&] { AlgorithmSetting(setting, algorithms).require_rank_order(algorithms); },
                ThrowsMessage<Error>(HasSubstr("DETERMINISTIC=strict")));
  }
}

TEST(Segments, FitTheScratchWithTwoForEachNetworkPeer) {
  for (int seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    Problem problem =
        problem_for(all_collectives[seed % all_collectives.size()], random_topology(random), "");
    problem.scratch_bytes = 65536;
    problem.topology.links.fill(LinkKind::tcp);
    const Planned planned(problem);
    const std::vector<Candidate>& candidates = planned.planning.candidates();
    for (int trial = 0; trial < 20; ++trial) {
      const Candidate& candidate = candidates[random() % candidates.size()];
      const int root = static_cast<int>(random() % planned.ranks);
      for (int rank = 0; rank < planned.ranks; ++rank) {
        const Plan plan = planned.planning.plan(candidate, rank, root, false);
        ASSERT_LE(2 * plan.segment_bytes * peers_of(plan).size(), problem.scratch_bytes)
            << plan.algorithm;
        ASSERT_LE(plan.segment_bytes * plan.scratch_slots, problem.scratch_bytes) << plan.algorithm;
      }
    }
  }
}

TEST(Segments, ShrinkOnlyWithManyNetworkPeers) {
  EXPECT_EQ(Planned(all_reduce, even_topology(1, 1, 128), "mesh").first().segment_bytes, 32768U);
  EXPECT_EQ(Planned(all_reduce, even_topology(1, 128, 1), "ring").first().segment_bytes, 32768U);
  EXPECT_EQ(Planned(all_reduce, even_topology(1, 128, 1), "mesh").first().segment_bytes, 8192U);
}

}  // namespace
}  // namespace plait
