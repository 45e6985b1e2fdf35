// `--plugin`, and `plait check`, `messages` and `replay`.

#include <nlohmann/json.hpp>

#include "platform/os/read_file.hpp"
#include "tests/extension/extended.hpp"
#include "tests/support/process.hpp"
#include "tests/support/scratch_folder.hpp"

namespace plait::kit {
namespace {

using nlohmann::json;
using testing::HasSubstr;
using Words = std::vector<std::string>;

ProcessResult run(const Words& words, const Words& variables = {}) {
  return Process(plait_command(words), {.variables = variables}).finish();
}

json report_of(Words words, const Words& variables = {}) {
  words.emplace_back("--json");
  const ProcessResult result = run(words, variables);
  EXPECT_EQ(result.exit_code, 0) << result.errors << result.output;
  return json::parse(result.output);
}

using PartCommands = ScratchFolder;

TEST_F(PartCommands, InfoListsWhatIsLoadedAndFromWhere) {
  const std::string tree = std::filesystem::canonical(example("tree_all_reduce"));
  const std::string tiles = std::filesystem::canonical(example("fixed_tiles"));
  const json info = report_of({"info", "--plugin", tree}, {"PLAIT_PLUGINS=:" + tiles + ":"});
  EXPECT_EQ(info.at("interface"), PLAIT_INTERFACE_VERSION);
  EXPECT_EQ(info.at("plugins"), json({tiles, tree}));
  EXPECT_EQ(
      info.at("changes"),
      json(
          {{{"kind", "actor"}, {"name", "tiling_service"}, {"change", "replaced"}, {"from", tiles}},
           {{"kind", "algorithm"}, {"name", "tree"}, {"change", "added"}, {"from", tree}}}));
  EXPECT_THAT(run({"info", "--plugin", tree}).output, HasSubstr("algorithm tree, from " + tree));
}

TEST_F(PartCommands, CheckTakesOneDeviceAndNamesThemForAnUnknownOne) {
  const json report = report_of({"check", "--device", "reference"});
  EXPECT_GT(report.at("passed"), 0);
  for (const json& check : report.at("checks")) EXPECT_EQ(check.at("part"), "device reference");
  for (const Words& words :
       {Words{"check", "--device", "gpu"}, Words{"bench", "barrier", "--device", "gpu"}})
    EXPECT_THAT(lines_of(run(words).errors),
                testing::ElementsAre(HasSubstr("choose from cpu, cuda, reference")));
}

TEST_F(PartCommands, AStalePluginIsRefusedOnceBeforeAnyRankStarts) {
  const ProcessResult result =
      run({"bench", "all_reduce", "--plugin", variable("PLAIT_STALE_PLUGIN").value()});
  EXPECT_EQ(result.exit_code, 2);
  EXPECT_THAT(lines_of(result.errors), testing::ElementsAre(HasSubstr("build it again")));
}

TEST_F(PartCommands, PlanChecksAPluginsAlgorithmAndRanksItAmongPlaitsOwn) {
  const json plan = report_of({"plan", "all_reduce", "--topology", "8", "--algo", "tree",
                               "--plugin", example("tree_all_reduce")});
  EXPECT_EQ(plan.at("algorithm"), "tree");
  EXPECT_EQ(plan.at("verified"), true);
  EXPECT_EQ(plan.at("steps"), 6);
  EXPECT_EQ(plan.at("candidates").at(0).at("algorithm"), "mesh_two_shot");
  EXPECT_THAT(plan.at("candidates").dump(), HasSubstr("tree"));
}

Words with_chain_planner(Words words) {
  words.insert(words.end(),
               {"--topology", "2x2", "--plugin", variable("PLAIT_CHAIN_PLANNER").value()});
  return words;
}

TEST_F(PartCommands, PlanShowsChartsVerifiesAndSimulatesAReplacedPlannersPlans) {
  const std::string chart = folder / "chart.svg";
  const Words words = with_chain_planner({"plan", "all_reduce", "--bytes", "4000", "--rank", "1",
                                          "--verify", "--simulate", "--svg", chart});
  const json plan = report_of(words);
  EXPECT_EQ(plan.at("algorithm"), "chain");
  EXPECT_EQ(plan.at("predicted_us"), 11);
  EXPECT_EQ(plan.at("verified"), true);
  EXPECT_GT(plan.at("simulated_us"), 0);
  EXPECT_EQ(plan.at("steps"), 2);
  const std::string steps = run(words).output;
  EXPECT_THAT(steps, testing::ContainsRegex("0 +1 +4000 B, rank 2 +4000 B, rank 0 .reduces."));
  EXPECT_THAT(steps, testing::ContainsRegex("1 +1 +- +4000 B, rank 3"));
  EXPECT_THAT(read_file(chart, 1U << 20U), HasSubstr("chain"));
}

TEST_F(PartCommands, PlanFindsTheFaultOfAReplacedPlanner) {
  const ProcessResult result =
      run(with_chain_planner({"plan", "all_reduce", "--algo", "forgetful", "--verify"}));
  EXPECT_EQ(result.exit_code, 1);
  EXPECT_THAT(result.errors, HasSubstr("the plans \"chain\" for all_reduce are wrong"));
}

TEST_F(PartCommands, TuneTakesAReplacedPlannersPredictions) {
  const std::string profile = file_with(
      "profile.json", R"([{"modelvalue": {"gradientSize": [4096], "gradientTime": [0]}}])");
  EXPECT_NEAR(report_of(with_chain_planner({"tune", profile})).at("exposed_us").get<double>(),
              11.096, 1e-9);
}

TEST_F(PartCommands, BenchTimesAPluginsAlgorithmBesideTheAutomaticChoice) {
  for (const auto& [name, file] :
       {std::pair{"tree", "tree_all_reduce"}, {"half_ring", "half_ring"}}) {
    const json row = report_of({"bench", "all_reduce", "--ranks", "3", "-b", "4K", "-e", "4K", "-n",
                                "2", "--algo", name, "--plugin", example(file)})
                         .at("results")
                         .at(0);
    EXPECT_EQ(row.at("algorithm"), name);
    EXPECT_THAT(row.at("automatic_algorithm").get<std::string>(), HasSubstr("mesh"));
    EXPECT_GT(row.at("automatic_time_us"), 0);
    EXPECT_EQ(row.contains("error"), row.at("algorithm") == "half_ring");
    EXPECT_LT(row.value("error", 0.0), 0.02);
  }
}

TEST_F(PartCommands, PlaitsOwnPartsAndTheExamplesPassTheirSuites) {
  EXPECT_GT(report_of({"check", "--all"}).at("passed"), 150);
  for (const char* name :
       {"fixed_tiles", "half_ring", "recurrence", "silu_pass", "tree_all_reduce"})
    EXPECT_GE(report_of({"check", "--plugin", example(name)}).at("passed"), 2) << name;
  EXPECT_THAT(run({"check"}).errors, HasSubstr("--plugin"));
}

TEST_F(PartCommands, EachRanksRecordingIsPrintedAndReplayed) {
  const std::string file = folder / "run";
  report_of({"bench", "all_reduce", "-e", "16", "-n", "1"}, {"PLAIT_RECORD=" + file});
  EXPECT_THAT(report_of({"messages", file + ".0"}).dump(),
              HasSubstr("\"type\":\"PlanCollective\""));
  EXPECT_EQ(report_of({"replay", file + ".1", "collective_planner"}).at("differences"),
            json::array());
  EXPECT_THAT(run({"replay", file + ".1", "planner"}).errors,
              HasSubstr("choose from collective_planner"));
  EXPECT_THAT(run({"replay", file + ".1", "tiling_service"}).errors, HasSubstr("has no answer"));

  report_of({"tile", "matmul", "500x500", "500x500"}, {"PLAIT_RECORD=" + file});
  const ProcessResult other =
      run({"replay", file, "tiling_service", "--plugin", example("fixed_tiles")});
  EXPECT_EQ(other.exit_code, 1);
  EXPECT_THAT(other.output, HasSubstr("differences: 1"));
}

}  // namespace
}  // namespace plait::kit
