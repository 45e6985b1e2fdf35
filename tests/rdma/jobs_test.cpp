// Whole jobs over RDMA, each rank a process.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "tests/support/process.hpp"
#include "tests/system/harness.hpp"

namespace plait {
namespace {

using testing::HasSubstr;

std::vector<std::string> bench(const std::string& collective, const std::string& ranks) {
  return plait_command({"bench", collective, "--ranks", ranks, "--transport", "verbs", "-b", "96",
                        "-e", "2M", "-f", "128", "-n", "2", "-w", "1", "--json"});
}

class CollectiveOverRdma : public testing::TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(Bench, CollectiveOverRdma,
                         testing::Values("all_reduce", "reduce_scatter", "all_gather", "broadcast",
                                         "reduce", "all_to_all", "send_receive"),
                         [](const auto& test) { return test.param; });

TEST_P(CollectiveOverRdma, GivesTheRightValuesOnThreeRanks) {
  const ProcessResult result = Process(bench(GetParam(), "3")).finish();
  ASSERT_EQ(result.exit_code, 0) << result.errors;
  EXPECT_EQ(result.errors, "");
  const nlohmann::json rows = nlohmann::json::parse(result.output).at("results");
  EXPECT_EQ(rows.size(), 3);
  for (const auto& row : rows) EXPECT_EQ(row.at("wrong"), 0) << row;
}

TEST(JobOverRdma, AWrongSettingFailsTheJobAndIsNamed) {
  const ProcessResult result =
      Process(bench("all_reduce", "2"), {.variables = {"PLAIT_IB_DEVICE=absent"}}).finish();
  EXPECT_NE(result.exit_code, 0);
  EXPECT_THAT(result.errors, HasSubstr("PLAIT_IB_DEVICE is \"absent\""));
}

TEST(JobOverRdma, RunsWithHcclsQualityOfServiceButNotWithALevelThatRoceLacks) {
  const auto run_with = [](const std::string& level) {
    return Process(bench("all_reduce", "2"), {.variables = {"HCCL_RDMA_TC=132", level}}).finish();
  };
  EXPECT_EQ(run_with("HCCL_RDMA_SL=4").exit_code, 0);
  EXPECT_THAT(run_with("PLAIT_RDMA_SL=8").errors, HasSubstr("service level is 8, but RoCE"));
}

TEST(JobOverRdma, WithoutLibibverbsTheErrorSaysWhatToInstall) {
  // The loader stops at the first file of that name.
  const std::filesystem::path folder = testing::TempDir() + "no_libibverbs";
  std::filesystem::create_directories(folder);
  std::ofstream(folder / "libibverbs.so.1") << "no library";
  const ProcessResult result =
      Process(bench("all_reduce", "2"), {.variables = {"LD_LIBRARY_PATH=" + folder.string()}})
          .finish();
  EXPECT_NE(result.exit_code, 0);
  EXPECT_THAT(result.errors, HasSubstr("install libibverbs1 and ibverbs-providers"));
}

TEST(JobOverRdma, AKilledRankIsNamedToTheOthers) {
  constexpr int victim = 1;
  TestJob job{.ranks = 3, .hosting = Hosting::processes, .killed_rank = victim};
  job.options.transport = "verbs";
  run_job(job, [](Rank& self) {
    std::vector<float> values(1 << 18);
    self.world.all_reduce(values, values);
    self.meet();
    if (self.rank == victim) std::raise(SIGKILL);
    EXPECT_FAILS(peer_lost, "rank 1", self.world.all_reduce(values, values));
  });
}

}  // namespace
}  // namespace plait
