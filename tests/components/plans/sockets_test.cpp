// Plans for servers with several sockets.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <map>

#include "interfaces/collective/analysis/simulator.hpp"
#include "plait/error.hpp"
#include "tests/components/plans/planned.hpp"
#include "tests/support/sanitized.hpp"

namespace plait {
namespace {

using enum Collective;

/// One server, with a digit for each rank's socket.
Topology server_with(std::string_view sockets) {
  Topology topology = even_topology(1, 1, static_cast<int>(sockets.size()));
  topology.costs[0] = {0.15, 0.03, 10};
  for (const char socket : sockets) topology.sockets.push_back(socket - '0');
  topology.socket_bandwidth_gbs = 60;
  return topology;
}

Topology two_sockets_of(int ranks) {
  return server_with(std::string(ranks, '0') + std::string(ranks, '1'));
}

Topology with_random_sockets(Topology topology, std::mt19937& random) {
  topology.sockets.resize(topology.size());
  topology.socket_bandwidth_gbs = 60;
  for (const Topology::SuperPod& pod : topology.super_pods) {
    for (const Topology::Server& server : pod) {
      std::map<std::uint64_t, int> numbers;
      for (const int rank : server)
        topology.sockets[rank] = numbers.try_emplace(random() % 3, numbers.size()).first->second;
    }
  }
  return topology;
}

/// How many times the whole data crosses from one socket to another, in the plan for 16 MiB.
double crossings(const Problem& problem, int root = 0) {
  const Planned planned(problem);
  const Candidate& chosen = *planned.planning.choose(16 << 20).candidate;
  double slices = 0;
  for (int rank = 0; rank < planned.ranks; ++rank) {
    for (const Action& action : planned.planning.script(chosen, rank, root)) {
      if (action.is_outgoing() &&
          problem.topology.sockets[action.peer] != problem.topology.sockets[rank])
        ++slices;
    }
  }
  return slices / chosen.slice_count;
}

Problem float_sum(Collective collective, Topology topology, DataType type) {
  Problem problem = problem_for(collective, std::move(topology), "");
  problem.type = type;
  return problem;
}

TEST(SocketAlgorithms, AreRightOnAnyDivisionOfAnyTopology) {
  for (int seed = 0; seed < (PLAIT_SANITIZED ? 6 : 40); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937 random(seed);
    const Topology topology = with_random_sockets(
        seed % 2 == 0 ? even_topology(1, 1, 2 + (seed / 2)) : random_topology(random), random);
    for (const Collective collective :
         {all_reduce, reduce, broadcast, reduce_scatter, all_gather}) {
      for (const char* name : {"socket_mesh", "socket_chain", "socket_spread"}) {
        const Planned planned(collective, topology, fmt::format("level0:{}", name));
        const std::vector<Candidate>& mixes = planned.planning.candidates();
        ASSERT_NO_FATAL_FAILURE(expect_right(planned, mixes[random() % mixes.size()], random));
      }
    }
  }
}

TEST(SocketAlgorithms, AreChosenAndCrossAsLittleAsPossible) {
  for (const Topology& topology : {two_sockets_of(8), server_with("0101010101010101")}) {
    // Each socket must learn what the other has, once.
    EXPECT_EQ(crossings(problem_for(all_reduce, topology, "")), 2);
    EXPECT_EQ(crossings(problem_for(all_gather, topology, "")), 1);
    EXPECT_EQ(crossings(problem_for(reduce_scatter, topology, "")), 1);
    for (const Collective collective : {broadcast, reduce})
      EXPECT_EQ(crossings(problem_for(collective, topology, "socket_mesh"), 11), 1);
    EXPECT_EQ(crossings(problem_for(all_reduce, topology, "mesh_two_shot")), 16);
  }
  EXPECT_EQ(crossings(problem_for(all_gather, server_with("0001122222"), "socket_mesh")), 2);
}

TEST(SocketAlgorithms, AreNoCandidatesOnOneSocketOrForAnotherName) {
  for (const Problem& problem : {problem_for(all_reduce, even_topology(1, 2, 8), ""),
                                 problem_for(all_reduce, two_sockets_of(4), "level0:mesh")}) {
    const Planned planned(problem);
    for (const Candidate& candidate : planned.planning.candidates())
      EXPECT_FALSE(candidate.recipe.uses(&Algorithm::follows_sockets));
  }
}

TEST(SocketAlgorithms, KeepFloatsInRankOrder) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): it must repeat.
  for (const char* sockets : {"0011", "01111", "00001", "0001122", "010101", "00110"}) {
    for (const DataType type : {DataType::fp32, DataType::bf16}) {
      for (const Collective collective : {all_reduce, reduce, reduce_scatter}) {
        const Planned planned(float_sum(collective, server_with(sockets), type));
        for (const Candidate& candidate : planned.planning.candidates()) {
          const Claim claim = planned.planning.claim(candidate, 0);
          ASSERT_TRUE(claim.rank_order && (type == DataType::fp32 || !claim.may_chain));
          ASSERT_NO_FATAL_FAILURE(expect_right(planned, candidate, random)) << sockets;
        }
      }
    }
  }
}

TEST(SocketAlgorithms, SaveCrossingsOfFloatsToo) {
  EXPECT_EQ(crossings(float_sum(all_reduce, two_sockets_of(32), DataType::fp32)), 2);
  // Each rank's contributions to the other socket, and the results once.
  EXPECT_EQ(crossings(float_sum(all_reduce, two_sockets_of(32), DataType::bf16)), 32 + 1);
}

TEST(SocketAlgorithms, TheCheckerRefusesAChainThatIsNotInRankOrder) {
  const auto check = [](const char* sockets, const char* algorithm, bool may_chain) {
    check_plans(Planned(all_reduce, server_with(sockets), algorithm).job(),
                {.rank_order = true, .may_chain = may_chain});
  };
  const auto refuses = testing::ThrowsMessage<Error>(testing::HasSubstr("in rank order"));
  EXPECT_NO_THROW(check("001122", "socket_chain", true));
  EXPECT_THAT([&] { check("001122", "socket_chain", false); }, refuses);
  EXPECT_THAT([&] { check("001102", "socket_chain", true); }, refuses);
  EXPECT_THAT([&] { check("001122", "socket_mesh", true); }, refuses);
}

TEST(SocketAlgorithms, TheSimulatorQueuesAllRanksBetweenTheSockets) {
  Topology topology = two_sockets_of(4);
  topology.costs[0] = {0, 0, 1e6};
  topology.socket_bandwidth_gbs = 1;
  const auto time_of = [&](const char* algorithm) {
    return simulate_us(Planned(all_gather, topology, algorithm).job(), topology, {8 * 1000, 1e9});
  };
  EXPECT_NEAR(time_of("mesh"), 8 * 4, 0.1);
  EXPECT_NEAR(time_of("socket_mesh"), 8, 0.1);
}

}  // namespace
}  // namespace plait
