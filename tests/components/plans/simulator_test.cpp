#include "interfaces/collective/analysis/simulator.hpp"

#include <gtest/gtest.h>

#include <limits>

#include "tests/components/plans/planned.hpp"

namespace plait {
namespace {

using enum Collective;

constexpr double tolerance_us = 1e-6;
constexpr std::uint64_t simulated_block_bytes = 8000;
// A block takes 8, 16 and 32 us on the three levels.
constexpr std::array<LevelCost, level_count> costs{{{3, 0, 1}, {20, 0, 0.5}, {100, 0, 0.25}}};

double simulate(Collective collective, Topology topology, const char* algorithm,
                std::uint64_t bytes, double message_us = 0,
                double local_gbs = std::numeric_limits<double>::infinity()) {
  topology.costs = costs;
  topology.costs[0].message_us = message_us;
  return simulate_us(Planned(collective, topology, algorithm).job(), topology, {bytes, local_gbs});
}

TEST(Simulator, ARingPaysLatencyAndABlockInEachStep) {
  for (const int p : {1, 2, 5, 8}) {
    EXPECT_NEAR(simulate(all_gather, even_topology(1, 1, p), "ring", p * simulated_block_bytes),
                (p - 1) * (3 + 8), tolerance_us);
    EXPECT_NEAR(simulate(all_reduce, even_topology(1, 1, p), "ring", p * simulated_block_bytes),
                2 * (p - 1) * (3 + 8), tolerance_us);
  }
}

TEST(Simulator, EachLevelHasItsOwnCost) {
  EXPECT_NEAR(simulate(all_gather, even_topology(1, 4, 1), "ring", 4 * simulated_block_bytes),
              3 * (20 + 16), tolerance_us);
  EXPECT_NEAR(simulate(all_gather, even_topology(4, 1, 1), "ring", 4 * simulated_block_bytes),
              3 * (100 + 32), tolerance_us);
}

TEST(Simulator, HalvingPaysLatencyLogarithmically) {
  EXPECT_NEAR(simulate(reduce_scatter, even_topology(1, 1, 16), "H-D_R", 0), 4 * 3, tolerance_us);
}

TEST(Simulator, FramesQueueForTheWayOutAndTheWayIn) {
  for (const Collective collective : {scatter, gather})
    EXPECT_NEAR(simulate(collective, even_topology(1, 1, 6), "mesh", 6 * simulated_block_bytes),
                3 + (5 * 8), tolerance_us);
}

TEST(Simulator, BothEndsPayForAMessage) {
  EXPECT_NEAR(simulate(all_gather, even_topology(1, 1, 5), "ring", 0, 0.5), 4 * (3 + (2 * 0.5)),
              tolerance_us);
}

TEST(Simulator, AReductionTakesTime) {
  EXPECT_NEAR(
      simulate(reduce_scatter, even_topology(1, 1, 3), "ring", 3 * simulated_block_bytes, 0, 4),
      2 * (3 + 8 + 2), tolerance_us);
}

TEST(Simulator, EveryRoundPaysLatency) {
  for (const std::uint64_t full_rounds : {1, 3, 1000}) {
    const std::uint64_t bytes = (full_rounds * 32768) + 1000;
    EXPECT_NEAR(simulate(all_gather, even_topology(1, 1, 4), "ring", 4 * bytes),
                3 * ((3.0 * (full_rounds + 1)) + (bytes / 1e3)), tolerance_us);
  }
}

TEST(Simulator, ThePipelineOverlapsItsRingWithTheLevelBelow) {
  Topology topology = even_topology(1, 8, 4);
  topology.costs = {{{0.1, 0, 3}, {0.1, 0, 1}, {}}};
  const auto time_of = [&](const char* setting) {
    return simulate_us(Planned(reduce_scatter, topology, setting).job(), topology,
                       {32 * 30000, 1e9});
  };
  // Level 0 takes 30 us for each of 8 servers' blocks, and level 1 as long for each of its 7 steps.
  EXPECT_NEAR(time_of("level0:ring;level1:pipeline"), 8 * 30, 35);
  EXPECT_GT(time_of("level0:ring;level1:ring"), 1.5 * 8 * 30);
}

}  // namespace
}  // namespace plait
