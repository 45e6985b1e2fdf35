#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <string>
#include <vector>

#include "interfaces/collective/vocabulary.hpp"
#include "tests/support/process.hpp"
#include "tests/support/scratch_folder.hpp"

namespace plait {
namespace {

using nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;

ProcessResult run_plait(const std::string& line) {
  std::vector<std::string> arguments;
  std::istringstream words(line);
  for (std::string word; words >> word;) arguments.push_back(word);
  return Process(plait_command(arguments)).finish();
}

/// The report of a short run that must succeed.
json bench(const std::string& arguments) {
  const ProcessResult result = run_plait("bench " + arguments + " -n 2 -w 0 --json");
  EXPECT_EQ(result.exit_code, 0) << arguments;
  EXPECT_EQ(result.errors, "") << arguments;
  json report = json::parse(result.output);
  for (const json& row : report.at("results")) EXPECT_EQ(row.at("wrong"), 0) << arguments;
  return report;
}

std::vector<std::size_t> column(const json& report, const char* key) {
  std::vector<std::size_t> values;
  for (const json& row : report.at("results")) values.push_back(row.at(key));
  return values;
}

class EveryBenchmark : public testing::TestWithParam<std::string_view> {};

TEST_P(EveryBenchmark, FindsNothingWrong) {
  const std::string name(GetParam());
  bench(name + " --ranks 1 -b 0 -e 1K -f 32");
  bench(name + " --ranks 2 -b 4 -e 1M -f 61 --buffers shared -d bf16");
  bench(name + " --ranks 3 -b 4 -e 1M -f 61 -r 2");
  EXPECT_EQ(bench(name + " --ranks 3 -b 4 -e 16K -f 61 --device reference").at("buffers"),
            "reference");
}

INSTANTIATE_TEST_SUITE_P(Collectives, EveryBenchmark, testing::ValuesIn(collective_names),
                         [](const auto& test) { return std::string(test.param); });
INSTANTIATE_TEST_SUITE_P(PointToPoint, EveryBenchmark, testing::Values("send_receive"));

TEST(Bench, ChecksEveryTypeAndOperation) {
  std::vector<std::string> wanted;
  for (const std::string_view type : type_names) {
    for (const std::string_view op : op_names) {
      if (is_bitwise(parse_op(op)) && is_float(parse_type(type))) continue;
      wanted.push_back(std::string(type) + " " + std::string(op));
    }
  }
  const json report = bench("all_reduce --ranks 3 -b 2K -e 2K -d all -o all -r all");
  std::vector<std::string> found;
  for (const json& row : report.at("results"))
    found.push_back(row.at("type").get<std::string>() + " " + row.at("op").get<std::string>());
  EXPECT_EQ(found, wanted);
  EXPECT_EQ(report.at("type"), "all");
  EXPECT_EQ(report.at("root"), -1);
}

TEST(Bench, RunsEachRootInEachCycle) {
  const json report = bench("broadcast --ranks 3 -e 16 -r all -o all -N 2");
  EXPECT_THAT(column(report, "root"), ElementsAre(0, 1, 2, 0, 1, 2));
  EXPECT_THAT(column(report, "cycle"), ElementsAre(1, 1, 1, 2, 2, 2));
}

TEST(Bench, KnowsTheNamesOfNcclTests) {
  for (const auto& [arguments, collective, type] : std::vector<std::array<std::string, 3>>{
           {"all_reduce_perf -d half", "all_reduce", "fp16"},
           {"-d int64", "all_reduce", "int64"},
           {"alltoall -d double", "all_to_all", "fp64"},
           {"alltoallv_perf --datatype=bfloat16", "all_to_all_v", "bf16"},
           {"sendrecv -d int8 -dfloat", "send_receive", "fp32"}}) {
    const json report = bench(arguments + " -e 64");
    EXPECT_EQ(report.at("collective"), collective);
    EXPECT_EQ(report.at("type"), type);
  }
}

TEST(Bench, GathersOverAHypercube) {
  for (const std::string flags : {"-z 0", "--device reference"}) {
    const json row = bench("hypercube_perf -g 4 -b 64K -e 64K " + flags).at("results").at(0);
    EXPECT_EQ(row.at("count"), 4096);
    EXPECT_DOUBLE_EQ(row.at("algbw_gbs"), 3 * 16384 / row.at("time_us").get<double>() / 1000);
  }
}

TEST(Bench, MultipliesTheRanksByThreadsAndDevices) {
  EXPECT_EQ(bench("all_gather -e 64 -g 3").at("ranks"), 3);
  EXPECT_EQ(bench("all_gather -e 64 --ranks 2 -g 1").at("ranks"), 2);
  EXPECT_EQ(bench("all_gather -e 64 --ranks 2 -t 2").at("ranks"), 4);
  const ProcessResult alone = run_plait("bench -b 8 -e 16 -f 2 -g 1 -n 1");
  EXPECT_THAT(alone.output, HasSubstr(": 1 rank,"));
  EXPECT_THAT(lines_of(alone.errors), ElementsAre(HasSubstr("-g 2 starts two")));
}

TEST(Bench, StepsByAFixedNumberOfBytes) {
  EXPECT_THAT(column(bench("all_reduce -b 8 -e 2100 -i 1K"), "bytes"), ElementsAre(8, 1032, 2056));
  EXPECT_THAT(column(bench("all_reduce -b 0 -e 1M -f 1"), "bytes"), ElementsAre(0, 1 << 20));
}

TEST(Bench, FindsNothingWrongInEveryWayOfWaiting) {
  for (const char* flags : {"-z 0 -a 0 -c 3", "-z 1 -a 1 -u 3", "-z 2 -a 2 -R 1 -u 1", "-z 3 -m 3",
                            "-m 200 -d half -C 1 -T 60"}) {
    const json report = bench(std::string("all_reduce -b 4 -e 64K -f 128 ") + flags);
    for (const json& row : report.at("results")) EXPECT_GT(row.at("time_us"), 0) << flags;
  }
}

using BenchFiles = ScratchFolder;

TEST_F(BenchFiles, MakesTheCallsThatItsFlagsAskFor) {
  const auto calls_with = [&](const std::string& flags, const std::string& name) {
    const std::string path = folder / "trace.json";
    EXPECT_EQ(run_plait("bench all_gather -e 16 -w 0 --trace " + path + " " + flags).exit_code, 0);
    const json trace = json::parse(std::ifstream(path));
    std::filesystem::remove(path);
    return std::ranges::count_if(trace.at("traceEvents"), [&](const json& event) {
      return event.value("name", "") == name;
    });
  };
  const auto one_more = calls_with("-n 8", "all_gather") - calls_with("-n 7", "all_gather");
  ASSERT_GT(one_more, 0);
  const auto more_than_usual = [&](const std::string& flags, const std::string& name) {
    return (calls_with("-n 7 " + flags, name) - calls_with("-n 7", name)) / one_more;
  };
  EXPECT_EQ(more_than_usual("-m 3 -z 2", "all_gather"), 14);
  EXPECT_EQ(more_than_usual("-c 4", "all_gather"), 3);
  EXPECT_GE(more_than_usual("-z 1", "barrier"), 7);
}

TEST(Bench, SaysOnceThatAFlagMeansNothingAndGoesOn) {
  const ProcessResult result = run_plait("bench all_reduce -e 16 -n 1 -G 4 -p 1 -f 2 -i 1M --json");
  EXPECT_EQ(result.exit_code, 0);
  EXPECT_TRUE(json::accept(result.output));
  EXPECT_THAT(lines_of(result.errors),
              testing::UnorderedElementsAre(HasSubstr("-G is ignored"), HasSubstr("-p is ignored"),
                                            HasSubstr("-i is ignored")));
}

TEST_F(BenchFiles, WritesItsJsonBesideTheTableAndClaimsNoCheckThatItSkipped) {
  const std::string path = folder / "report.json";
  const ProcessResult result = run_plait("bench reduce -e 16 -n 1 -c 0 -R 2 -S 1 -M 1 -J " + path);
  EXPECT_THAT(result.output, testing::ContainsRegex("N/A  [0-9-]{10} [0-9:]{8}  "));
  EXPECT_THAT(result.output, HasSubstr("values : not checked"));
  const json report = json::parse(std::ifstream(path));
  EXPECT_EQ(report.at("buffers"), "shared");
  EXPECT_GT(report.at("peak_memory_mib"), 1);
  EXPECT_TRUE(report.at("results").at(0).at("wrong").is_null());
}

TEST(Bench, StepsThroughSizesWithSuffixes) {
  const json report = bench("all_reduce -b 0.5k -e 1M -f 32");
  EXPECT_EQ(report.at("ranks"), 2);
  EXPECT_THAT(column(report, "bytes"), ElementsAre(512, 16384, 524288));
}

TEST(Bench, CountsBytesAndBandwidthAsNcclTestsDoes) {
  struct Case {
    std::string collective;
    std::size_t bytes;
    std::size_t count;
    double bus_factor;
  };
  for (const Case& expected :
       {Case{"all_reduce", 4000, 1000, 4.0 / 3}, Case{"all_gather", 3996, 333, 2.0 / 3},
        Case{"reduce_scatter", 3996, 333, 2.0 / 3}, Case{"all_to_all", 3996, 333, 2.0 / 3},
        Case{"broadcast", 4000, 1000, 1}}) {
    const json row = bench(expected.collective + " --ranks 3 -b 4000 -e 4000").at("results").at(0);
    EXPECT_EQ(row.at("bytes"), expected.bytes);
    EXPECT_EQ(row.at("count"), expected.count);
    EXPECT_NE(row.at("algorithm"), "");
    for (const std::string form : {"", "in_place_"}) {
      const double gbs =
          static_cast<double>(expected.bytes) / row.at(form + "time_us").get<double>() / 1000;
      EXPECT_DOUBLE_EQ(row.at(form + "algbw_gbs"), gbs);
      EXPECT_DOUBLE_EQ(row.at(form + "busbw_gbs"), gbs * expected.bus_factor);
    }
  }
}

TEST(Bench, PrintsATableWithARowForEachSize) {
  const ProcessResult result = run_plait("bench all_reduce -b 16 -e 64 -f 4");
  EXPECT_EQ(result.exit_code, 0);
  EXPECT_THAT(result.output, HasSubstr("Out of bounds values : 0 OK"));
  std::vector<std::string> rows = lines_of(result.output);
  std::erase_if(rows, [](const std::string& line) { return line.starts_with('#'); });
  const std::string rest = " +fp32 +sum +-1(( +[0-9.]+){3} +0){2}  .+";
  EXPECT_THAT(rows, ElementsAre(testing::MatchesRegex(" +16 +4" + rest),
                                testing::MatchesRegex(" +64 +16" + rest)));
}

TEST(Bench, JoinsTheJobOfALauncherWithAThreadForEachRank) {
  for (const int threads : {1, 2}) {
    auto command = plait_command({"launch", "--ranks", "3", "--"});
    const auto rank = plait_command({"bench", "all_gather", "-e", "1K", "-n", "1", "--compare",
                                     "-g", std::to_string(threads), "--json"});
    command.insert(command.end(), rank.begin(), rank.end());
    const ProcessResult result = Process(command).finish();
    EXPECT_EQ(result.exit_code, 0) << result.errors;
    EXPECT_EQ(json::parse(result.output).at("ranks"), 3 * threads);
  }
}

TEST(Bench, JoinsTheJobOfEveryOtherLauncher) {
  using Words = std::vector<std::string>;
  for (const Words& variables :
       {Words{"RANK=0", "WORLD_SIZE=1"}, Words{"OMPI_COMM_WORLD_RANK=0", "OMPI_COMM_WORLD_SIZE=1"},
        Words{"PMI_RANK=0", "PMI_SIZE=1"},
        Words{"SLURM_PROCID=0", "SLURM_STEP_NUM_TASKS=1", "SLURM_STEP_ID=0"}}) {
    const auto command = plait_command({"bench", "barrier", "-n", "1", "--json"});
    const ProcessResult result = Process(command, {.variables = variables}).finish();
    EXPECT_EQ(json::parse(result.output).at("ranks"), 1) << variables[0];
  }
}

TEST(Bench, RefusesABadArgumentInOneLineThatQuotesIt) {
  for (const auto& [arguments, quote] : std::vector<std::pair<std::string, std::string>>{
           {"allreduce", "allreduce"},
           {"all_reduce -d fp7", "fp7"},
           {"all_reduce -o mean", "mean"},
           {"all_reduce -o xor", "xor"},
           {"all_reduce -b 4X", "4X"},
           {"all_reduce -b -4", "-4"},
           {"all_reduce -b 2K -e 1K", "2048"},
           {"all_reduce -b 1000000G", "MiB"},
           {"all_reduce -n 0", "--iters"},
           {"broadcast -r 3", "root 3"},
           {"broadcast -r first", "first"},
           {"all_reduce -d f8e4m3", "8-bit"},
           {"all_reduce -o mulsum", "mulsum"},
           {"all_reduce -i 0", "raise -i"},
           {"all_reduce -i 1", "raise -i"},
           {"all_reduce -z 4", "--blocking"},
           {"all_reduce -G many", "many"},
           {"all_reduce -N 0", "-N 0"},
           {"all_reduce -t 64 -g 64", "4096"},
           {"hypercube", "not 3"},
           {"all_reduce --buffers pinned", "pinned"},
           {"all_reduce --algo level0:spiral", "spiral"},
           {"all_reduce --transport pigeon", "pigeon"}}) {
    const ProcessResult result = run_plait("bench --ranks 3 --json " + arguments);
    EXPECT_EQ(result.exit_code, 2) << arguments;
    EXPECT_EQ(result.output, "") << arguments;
    EXPECT_THAT(lines_of(result.errors), ElementsAre(HasSubstr(quote)));
  }
}

TEST(Bench, SaysWhyItRefusesOnAnyRankThatWasStartedByHand) {
  const ProcessResult result =
      Process(plait_command({"bench", "barrier"}), {.variables = {"PLAIT_RANK=3", "PLAIT_SIZE=2"}})
          .finish();
  EXPECT_EQ(result.exit_code, 2);
  EXPECT_THAT(result.errors, HasSubstr("PLAIT_RANK"));
}

TEST(CommandLine, HasHelpAndAVersion) {
  for (const std::string command : {"", "launch", "bench", "info"}) {
    const ProcessResult result = run_plait(command + " --help");
    EXPECT_EQ(result.exit_code, 0);
    EXPECT_THAT(result.output, HasSubstr("Usage: plait " + command));
  }
  EXPECT_THAT(run_plait("--version").output, testing::MatchesRegex("plait [0-9.]+\n"));
}

}  // namespace
}  // namespace plait
