#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

#include "interfaces/host/text.hpp"
#include "tests/support/process.hpp"

namespace plait {
namespace {

using nlohmann::json;
using testing::HasSubstr;

ProcessResult run_plan(const std::string& line) {
  std::vector<std::string> arguments{"plan"};
  for (const std::string_view word : split(line, ' ')) arguments.emplace_back(word);
  return Process(plait_command(arguments)).finish();
}

json plan(const std::string& line) { return json::parse(run_plan(line + " --json").output); }

TEST(PlanCommand, ReportsTheTopologyAndTheChoice) {
  const json report = plan("all_reduce --topology 2x3x4 --algo NHR --verify --simulate");
  EXPECT_EQ(report.at("ranks"), 24);
  EXPECT_EQ(report.at("servers"), 6);
  EXPECT_EQ(report.at("super_pods"), 2);
  EXPECT_EQ(report.at("algorithm"), "level0:NHR;level1:NHR;level2:NHR");
  EXPECT_EQ(report.at("verified"), true);
  EXPECT_GT(report.at("predicted_us"), 0);
  EXPECT_GT(report.at("simulated_us"), 0);
  EXPECT_EQ(plan("barrier").at("verified"), false);
}

TEST(PlanCommand, TakesEachLevelsCost) {
  const std::string ring = "all_gather --topology 4x1 --algo ring --bytes 1K --level1-latency-us ";
  EXPECT_NEAR(plan(ring + "101").at("predicted_us").get<double>() -
                  plan(ring + "1").at("predicted_us").get<double>(),
              300, 1e-6);
}

TEST(PlanCommand, CountsNetworkPeersAndWhatCrossesBetweenSockets) {
  const std::string exchange = "all_to_all --topology 4x8 --verify --bytes ";
  EXPECT_EQ(plan(exchange + "8K").at("network_peers"), 3);
  EXPECT_EQ(plan(exchange + "64M").at("network_peers"), 24);
  const std::string gather = "all_gather --topology 16 --sockets 2 --bytes 1M --verify";
  EXPECT_EQ(plan(gather).at("bytes_between_sockets"), 1 << 20);
  EXPECT_EQ(plan(gather + " --algo mesh").at("bytes_between_sockets"), 8 << 20);
  EXPECT_THAT(run_plan(gather).output, HasSubstr("0 socket  "));
}

TEST(PlanCommand, CutsLongListsShort) {
  EXPECT_LT(lines_of(run_plan("all_reduce --topology 4x128x8").output).size(), 50U);
  EXPECT_GT(lines_of(run_plan("all_reduce --topology 4x128x8 --all").output).size(), 500U);
}

TEST(PlanCommand, ExportsARanksTasks) {
  const auto lines = lines_of(
      run_plan("gather --topology 3 --rank 2 --root 1 --export /dev/stdout --json").output);
  EXPECT_EQ(json::parse(lines.at(0)).at("tasks").at(0).at("destinations"),
            json::parse(R"([{"kind": "link", "index": 1}])"));
}

TEST(PlanCommand, RefusesBadArgumentsWithTheCause) {
  for (const auto& [line, cause] :
       {std::pair{"all_reduce --rank 2", "--rank 2 does not exist"},
        {"all_reduce --algo spiral", "no algorithm \"spiral\""},
        {"all_reduce --algo ring --deterministic STRICT", "rank order"},
        {"all_reduce --topology 8192x128 --simulate", "1048576 ranks, and the limit is 8192"},
        {"all_reduce --topology 1600x8 --verify", "12800 ranks, and the limit is 8192"},
        {"all_reduce --topology 4096 --simulate", "100 million operands or more"},
        {"all_reduce --topology 2000 --sockets 2", "the limit is 1024"},
        {"all_reduce --op xor", "needs an integer type"},
        {"all_reduce --level0-bandwidth-gbs 0", "is not a number from"}}) {
    const ProcessResult result = run_plan(line);
    EXPECT_EQ(result.exit_code, 2) << line;
    EXPECT_EQ(result.output, "") << line;
    EXPECT_THAT(result.errors, HasSubstr(cause));
  }
}

}  // namespace
}  // namespace plait
