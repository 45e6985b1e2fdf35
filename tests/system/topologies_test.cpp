// Collectives across servers and super pods, with shared memory inside a server and TCP between.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sched.h>

#include <array>
#include <fstream>
#include <thread>

#include "platform/os/hardware.hpp"
#include "platform/os/random.hpp"
#include "tests/support/child.hpp"
#include "tests/system/collective_check.hpp"

namespace plait {
namespace {

/// Small whole numbers, whose sums and products are exact in any order.
Bits exact_element(DataType /*type*/, int rank, std::size_t index) {
  constexpr std::array values{1.0F, 2.0F, -1.0F, 0.5F, -2.0F};
  return std::bit_cast<std::uint32_t>(values[((rank * (index % 7 + 1)) + index) % values.size()]);
}

void run_on(const std::string& topology, int ranks, CommunicatorOptions options,
            const RankBody& body) {
  options.topology = topology;
  run_job({.ranks = ranks, .options = options}, body);
}

/// A rank table in a file: each super pod is a list of servers, and each server a list of ranks.
class TableFile {
 public:
  explicit TableFile(const std::vector<std::vector<std::vector<int>>>& pods) {
    std::vector<std::string> servers;
    std::vector<std::string> pod_entries;
    for (const auto& pod : pods) {
      std::vector<std::string> names;
      for (const auto& ranks : pod) {
        std::vector<std::string> devices;
        devices.reserve(ranks.size());
        for (const int rank : ranks)
          devices.push_back(
              fmt::format(R"({{"device_id": "{}", "rank_id": "{}"}})", devices.size(), rank));
        names.push_back(fmt::format(R"({{"server_id": "s{}"}})", servers.size()));
        servers.push_back(
            fmt::format(R"({{"server_id": "s{}", "host_ip": "127.0.0.1", "device": [{}]}})",
                        servers.size(), fmt::join(devices, ",")));
      }
      pod_entries.push_back(fmt::format(R"({{"super_pod_id": "{}", "server_list": [{}]}})",
                                        pod_entries.size(), fmt::join(names, ",")));
    }
    std::ofstream(path) << fmt::format(
        R"({{"version": "1.2", "status": "completed", "server_list": [{}], "super_pod_list": [{}]}})",
        fmt::join(servers, ","), fmt::join(pod_entries, ","));
  }
  ~TableFile() { std::remove(path.c_str()); }

  const std::string path = testing::TempDir() + "plait-table-" + random_hex(8) + ".json";
};

struct Shape {
  const char* text;
  int ranks;
};

void PrintTo(const Shape& shape, std::ostream* out) { *out << shape.text; }

class Levels : public testing::TestWithParam<Shape> {};

INSTANTIATE_TEST_SUITE_P(, Levels,
                         testing::Values(Shape{"1x2x1", 2}, Shape{"2x1x1", 2}, Shape{"2x2x4", 16}),
                         testing::PrintToStringParamName());

TEST_P(Levels, DoubleRingsBelowARingGiveTheRightValues) {
  for (const std::string ring : {"double_ring", "fast_double_ring"}) {
    run_on(GetParam().text, GetParam().ranks, {.algorithm = "level0:" + ring + ";level1:ring"},
           [&](Rank& self) {
             for (const auto& [collective, op] : {std::pair(Collective::reduce_scatter, Op::sum),
                                                  {Collective::all_gather, Op::sum},
                                                  {Collective::reduce, Op::prod}}) {
               check(self, {.collective = collective,
                            .count = 1024,
                            .type = DataType::fp32,
                            .op = op,
                            .element = exact_element});
               if (self.size == 16) {
                 EXPECT_TRUE(
                     self.world.last_algorithm().starts_with("level0:" + ring + ";level1:ring"));
               }
             }
           });
  }
}

TEST(Topologies, HalvingAndDoublingCanBeChosenForLevelOne) {
  run_on("3x2", 6, {.algorithm = "level0:NA;level1:H-D_R"}, [](Rank& self) {
    for (const Collective collective : {Collective::all_gather, Collective::reduce_scatter}) {
      check(self, {.collective = collective, .count = 1000, .type = DataType::int16});
      EXPECT_TRUE(self.world.last_algorithm().ends_with("level1:H-D_R"));
    }
  });
}

class EveryAlgorithm : public testing::TestWithParam<const char*> {};

INSTANTIATE_TEST_SUITE_P(, EveryAlgorithm,
                         testing::Values("NA", "mesh", "ring", "double_ring", "fast_double_ring",
                                         "H-D_R", "NHR", "NB", "pairwise", "level1:pipeline", "AHC",
                                         "flat:ring"));

TEST_P(EveryAlgorithm, IsRightOnUnequalServersWithScatteredRanks) {
  const TableFile table({{{5, 0, 3}, {6}, {2, 7}}, {{4, 1}}});
  run_on(table.path, 8, {.algorithm = GetParam(), .buffer_mib = 1}, [](Rank& self) {
    check_every_collective(self, {.count = 3});
    check_every_collective(
        self,
        {.count = 5003, .shared_input = self.rank % 2 == 0, .shared_output = self.rank % 3 == 0});
    check(self,
          {.count = 100'003, .type = DataType::fp32, .op = Op::avg, .element = exact_element});
  });
}

TEST(Topologies, AnAllToAllOfSmallBlocksGoesThroughTheLevels) {
  run_on("2x2x3", 12, {}, [](Rank& self) {
    check(self, {.collective = Collective::all_to_all, .count = 5});
    EXPECT_THAT(self.world.last_algorithm(), testing::StartsWith("level0:"));
  });
}

/// Six ranks on two CPUs, which hwloc is told are two sockets.
void run_on_two_sockets(const std::string& algorithm, const RankBody& body) {
  const std::vector<int> cpus = allowed_cpus();
  const std::string machine =
      fmt::format("pack:2 numa:1 core:1 pu:1(indexes={},{})", cpus[0], cpus[1]);
  EXPECT_TRUE(passes_in_child([&] {
    ::setenv("HWLOC_SYNTHETIC", machine.c_str(), 1);
    const Runtime host;
    const std::string token = host.create_root_token();
    std::atomic<int> arrivals = 0;
    run_threads(6, [&](int rank) {
      cpu_set_t own{};
      CPU_SET(cpus[rank / 4], &own);
      ASSERT_EQ(::sched_setaffinity(0, sizeof own, &own), 0);
      const Runtime runtime;
      Rank self(runtime,
                Communicator::from_token(runtime, token, rank, 6, {.algorithm = algorithm}),
                arrivals);
      body(self);
    });
  }));
}

TEST(Topologies, SocketsChangeNoValue) {
  if (allowed_cpus().size() < 2 || !tells_cpu_layout()) GTEST_SKIP() << "needs two known CPUs";
  run_on_two_sockets("socket_mesh", [](Rank& self) {
    check_every_collective(
        self, {.count = 5003, .shared_input = self.rank % 2 == 0, .shared_output = true});
  });
  // The reference sums in rank order.
  for (const auto& way :
       {std::pair("socket_chain", DataType::fp32), {"socket_spread", DataType::bf16}}) {
    run_on_two_sockets(way.first, [&](Rank& self) {
      for (const Op op : {Op::sum, Op::avg}) {
        for (const Collective collective :
             {Collective::reduce, Collective::reduce_scatter, Collective::all_reduce})
          check(self, {.collective = collective, .count = 20'001, .type = way.second, .op = op});
        EXPECT_EQ(self.world.last_algorithm(), way.first);
      }
    });
  }
}

// The reference sums in rank order, as one host does.
TEST(Topologies, StrictModeGivesTheBitsOfOneHostEverywhere) {
  const TableFile scattered({{{5, 0, 3}, {2}}, {{4, 1}}});
  for (const std::string& topology : {std::string("6"), std::string("3x2"), scattered.path}) {
    run_on(topology, 6, {.deterministic = "Strict"}, [](Rank& self) {
      for (const DataType type : {DataType::fp32, DataType::bf16}) {
        for (const std::size_t count : {5, 20'001}) {
          for (const Collective collective :
               {Collective::all_reduce, Collective::reduce, Collective::reduce_scatter}) {
            check(self, {.collective = collective, .count = count, .type = type});
          }
        }
      }
    });
  }
}

TEST(Topologies, StrictModeRefusesAnAlgorithmThatWouldChangeTheBits) {
  EXPECT_FAILS(
      invalid_argument, "strict",
      Communicator::from_environment(Runtime(), {.algorithm = "ring", .deterministic = "strict"}));
}

TEST(Topologies, StridedBlocksLeaveTheirGapsAlone) {
  constexpr std::size_t count = 1024;
  constexpr std::size_t stride = 2048;
  constexpr float gap = -7;
  for (const char* topology : {"4", "2x2"}) {
    run_on(topology, 4, {.algorithm = "level0:double_ring"}, [&](Rank& self) {
      const auto spread = [&](const auto& value) {
        std::vector<float> whole((3 * stride) + count, gap);
        for (std::size_t i = 0; i < 4 * count; ++i)
          whole[(i / count * stride) + (i % count)] = static_cast<float>(value(i));
        return whole;
      };
      std::vector<float> whole = spread([&](std::size_t i) { return i * (self.rank + 1); });
      std::vector<float> block(count);
      self.world.reduce_scatter_strided(whole, stride, block);
      self.world.all_gather_strided(block, whole, stride);
      EXPECT_EQ(whole, spread([](std::size_t i) { return i * 10; }));

      const std::span own = std::span(whole).subspan(self.rank * stride, count);
      self.world.reduce_scatter_strided(whole, stride, own);
      self.world.all_gather_strided(own, whole, stride);
      EXPECT_EQ(whole, spread([](std::size_t i) { return i * 40; }));

      EXPECT_FAILS(invalid_argument, "the stride is 1023",
                   self.world.all_gather_strided(block, whole, count - 1));
      EXPECT_FAILS(invalid_argument, "do not fit",
                   self.world.reduce_scatter_strided(whole, stride + 1, block));
      self.world.all_gather_strided(block, whole, 0);
      EXPECT_EQ(whole[count], 10 * count);
    });
  }
}

TEST(Topologies, AGroupKeepsTheServersOfItsParent) {
  run_on("2x4", 8, {.algorithm = "level0:mesh;level1:ring"}, [](Rank& self) {
    Communicator half = self.world.split(self.rank % 2, -self.rank).value();
    std::vector<int> ranks(4);
    const std::array own{self.rank};
    half.all_gather(own, ranks);
    const int odd = self.rank % 2;
    EXPECT_EQ(ranks, (std::vector{6 + odd, 4 + odd, 2 + odd, odd}));
    EXPECT_EQ(half.last_algorithm(), "level0:mesh;level1:ring");
  });
}

TEST(Topologies, RanksMustAgreeOnTheTopologyAndFitIt) {
  const Runtime runtime;
  const std::string first = runtime.create_root_token();
  const std::string second = runtime.create_root_token();
  run_threads(2, [&](int rank) {
    EXPECT_FAILS(
        mismatch, "TOPOLOGY",
        Communicator::from_token(runtime, first, rank, 2, {.topology = rank == 0 ? "2" : "2x1"}));
    EXPECT_FAILS(invalid_argument, "4 ranks",
                 Communicator::from_token(runtime, second, rank, 2, {.topology = "2x2"}));
  });
}

TEST(Topologies, ARankTableAloneStartsAJobInAnyOrder) {
  const TableFile table({{{1, 2}, {0}}});
  run_threads(3, [&](int rank) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50 * (2 - rank)));
    Communicator world =
        Communicator::from_rank_table(Runtime(), table.path, rank, {.connect_timeout = patience});
    std::array value{rank + 1};
    world.all_reduce(value, value);
    EXPECT_EQ(value[0], 6);
  });
}

}  // namespace
}  // namespace plait
