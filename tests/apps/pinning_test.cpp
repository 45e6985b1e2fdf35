// Where `plait launch --pin` puts ranks on machines that hwloc makes up, as `plait info` shows it.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "interfaces/host/text.hpp"
#include "tests/support/process.hpp"

namespace plait {
namespace {

class Pinning : public testing::Test {
 protected:
  using Shares = std::vector<std::string>;

  void SetUp() override {
    if (!std::filesystem::exists("/sys/devices/system/cpu/cpu0/topology"))
      GTEST_SKIP() << "the system hides its CPUs, so hwloc is not asked";
  }

  static std::string info(const std::string& machine, std::vector<std::string> flags) {
    flags.insert(flags.begin(), "info");
    return Process(plait_command(flags), {.variables = {"HWLOC_SYNTHETIC=" + machine}})
        .finish()
        .output;
  }

  /// For each rank, its nodes or its CPUs.
  static Shares shares(const std::string& machine, int ranks, const char* key) {
    const auto facts =
        nlohmann::json::parse(info(machine, {"--json", "--ranks", std::to_string(ranks)}));
    Shares all;
    for (const auto& rank : facts.at("pinned_ranks"))
      all.push_back(describe_runs(rank.at(key).get<std::vector<int>>()));
    return all;
  }
};

TEST_F(Pinning, SpreadsRanksOverSocketsAndThenOverTheirNodes) {
  const std::string clustered = "pack:2 numa:2 core:4 pu:2";
  EXPECT_EQ(shares(clustered, 4, "numa_nodes"), (Shares{"0", "1", "2", "3"}));
  EXPECT_EQ(shares(clustered, 6, "numa_nodes"), (Shares{"0", "0", "1", "2", "2", "3"}));
  EXPECT_EQ(shares(clustered, 5, "cpus"), (Shares{"0-3", "4-7", "8-15", "16-23", "24-31"}));
}

TEST_F(Pinning, GivesFewRanksWholeNodesOfOneSocket) {
  EXPECT_EQ(shares("pack:2 numa:3 core:2 pu:1", 3, "cpus"), (Shares{"0-3", "4-5", "6-11"}));
  EXPECT_EQ(shares("pack:2 numa:3 core:2 pu:1", 1, "cpus"), Shares{"0-11"});
  EXPECT_EQ(shares("numa:1 pack:2 core:2 pu:1", 1, "cpus"), Shares{"0-3"});
}

TEST_F(Pinning, KeepsTheThreadsOfACoreTogether) {
  EXPECT_EQ(shares("pack:2 numa:1 core:2 pu:2(indexes=0,4,1,5,2,6,3,7)", 4, "cpus"),
            (Shares{"0, 4", "1, 5", "2, 6", "3, 7"}));
}

TEST_F(Pinning, SharesCpusEvenlyAmongTooManyRanks) {
  EXPECT_EQ(shares("pack:2 numa:1 core:1 pu:1", 5, "cpus"), (Shares{"0", "0", "0", "1", "1"}));
}

TEST_F(Pinning, IsShownBesideTheMachine) {
  EXPECT_THAT(lines_of(info("pack:2 numa:2 core:4 pu:1", {"--ranks", "2"})),
              testing::IsSupersetOf({"sockets           2", "numa_nodes        4",
                                     "rank 1            socket 1; node 2-3; CPUs 8-15"}));
}

}  // namespace
}  // namespace plait
