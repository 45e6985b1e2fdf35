#include <fmt/format.h>
#include <gmock/gmock.h>

#include <array>

#include "apps/library/tuning/contest.hpp"
#include "interfaces/graph/split.hpp"
#include "platform/formats/gradient_profile.hpp"
#include "platform/formats/gradient_summary.hpp"
#include "platform/formats/json_document.hpp"
#include "platform/os/read_file.hpp"
#include "tests/support/process.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/system/harness.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using Gradients = std::vector<Gradient>;
using Tuning = ScratchFolder;

std::filesystem::path fixtures() {
  const char* const folder = std::getenv("PLAIT_PROFILES");
  return folder != nullptr ? folder : "PLAIT_PROFILES is not set";
}

/// The model of the fixture `gradient_fusion.json`.
const Gradients model{{DataType::fp32, 4'000'000, 0ms},
                      {DataType::fp32, 3'000'000, 5ms},
                      {DataType::bf16, 2'000'000, 4ms},
                      {DataType::fp32, 1000, 3ms}};
const Gradients small_model{
    {.bytes = 4096}, {.bytes = 512, .time = 1ms}, {.bytes = 8, .time = 1ms}};

std::string content_of(const std::filesystem::path& file) { return read_file(file, 1U << 20U); }

std::string entry_with(const std::string& sizes, const std::string& times,
                       const std::string& more = "") {
  return R"({"modelvalue":{"gradientSize":[)" + sizes + R"(],"gradientTime":[)" + times + "]}" +
         more + "}";
}

TEST(Splits, FollowPercentagesIndicesAndSizes) {
  const std::vector<std::uint64_t> bytes{50, 30, 16, 3, 1};
  EXPECT_EQ(default_split(bytes), (Split{2, 4}));
  EXPECT_EQ(default_split(std::span(bytes).first(1)), Split{0});
  EXPECT_EQ(split_by_percentages(bytes, std::array{45.0, 40.0, 15.0}), (Split{0, 1, 4}));
  EXPECT_EQ(split_by_percentages(bytes, std::array{1.0, 1.0, 98.0}), (Split{0, 4}));
  EXPECT_EQ(split_by_indices(5, Split{1, 2}), (Split{1, 2, 4}));
  EXPECT_EQ(split_by_size(bytes, 46), (Split{0, 2, 4}));
  EXPECT_FAILS(invalid_argument, "add up", split_by_percentages(bytes, std::array{60.0, 30.0}));
  EXPECT_FAILS(invalid_argument, "positive", split_by_percentages(bytes, std::array{110.0, -10.0}));
  for (const Split& bad : {Split{2, 2}, Split{-1}, Split{5}}) {
    EXPECT_FAILS(invalid_argument, "must rise", split_by_indices(5, bad));
  }
}

TEST(Contest, KeepsTheDefaultUnlessAnotherIsFasterBeyondNoise) {
  std::vector<int> turns;
  // Each candidate has a cycle of times, and the machine grows slower with every round.
  const auto winner = [&](const std::vector<std::vector<double>>& times) {
    turns.assign(times.size(), 0);
    return hold_contest(times.size(), [&](std::size_t candidate) {
      const int round = turns[candidate]++;
      return times[candidate][round % times[candidate].size()] * (1 + round);
    });
  };
  EXPECT_EQ(winner({{100}, {95}, {80}, {120}}), 2U);
  EXPECT_EQ(turns, (std::vector{9, 9, 9, 3}));
  EXPECT_EQ(winner({{100}, {90, 90, 90, 500}}), 1U);
  EXPECT_EQ(winner({{100}, {50, 50, 101}}), 0U);
  EXPECT_EQ(winner({{100}, {99.5}}), 0U);
}

TEST_F(Tuning, StoredProfilesStillLoad) {
  EXPECT_EQ(stored_split(fixtures(), model), (Split{0, 3}));
  Gradients retyped = model;
  retyped[2].type = DataType::fp16;
  EXPECT_EQ(stored_split(fixtures(), retyped), std::nullopt);
  const Profile profile = read_profile(fixtures() / "hccl_gradient_fusion.json");
  EXPECT_EQ(sizes_of(profile.gradients), (std::vector<std::uint64_t>{4096, 8192, 1024}));
  EXPECT_EQ(profile.gradients[1].time, 250ns);
}

TEST_F(Tuning, ReadsAProfileAsWindowsAndScriptsSaveIt) {
  const std::string text = "\xef\xbb\xbf[\r\n" + entry_with(R"(" 16", 4e3)", R"(-1, "2.6")") + "]";
  const Profile profile = read_profile(file_with("saved.json", text));
  EXPECT_EQ(sizes_of(profile.gradients), (std::vector<std::uint64_t>{16, 4000}));
  EXPECT_EQ(profile.gradients[1].time, 3ns);
}

TEST_F(Tuning, RefusesABadProfileWithTheCause) {
  const std::string good = entry_with("1,2", "0,1");
  for (const auto& [entries, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "empty"},
           {entry_with("", ""), "empty"},
           {entry_with("0,0,0,0,0", "0,0,0,0,0"), "not measured"},
           {entry_with("1,2", "0,0,0,0,0"), "not measured"},
           {entry_with("1,2", "0"), "ragged"},
           {entry_with("1,2.5", "0,1"), "gradientSize[1]: a size is a whole number"},
           {entry_with("1,1e30", "0,1"), "gradientSize[1]"},
           {entry_with("1,2", "0,-1"), "gradientTime[1]"},
           {entry_with("1,2", R"(0,"nan")"), "expected a number"},
           {entry_with("1,2", "0,1", R"(,"split":[2])"), "[0].split"},
           {fmt::format("{0},{0}", good), "--model"}}) {
    EXPECT_FAILS(invalid_argument, cause, read_profile(file_with("bad.json", "[" + entries + "]")));
  }
  EXPECT_EQ(read_profile(folder / "bad.json", "2").gradients.size(), 2U);
  EXPECT_FAILS(invalid_argument, "no model", read_profile(folder / "bad.json", "3"));
}

TEST_F(Tuning, WritingKeepsAllElseAndDropsAStaleWinner) {
  const auto file = file_with(
      profiles_name,
      fmt::format(R"([{{"modelhash":"other","note":"first"}},{}])",
                  entry_with("1", "0",
                             fmt::format(R"(,"modelhash":"{}","note":"second","split":[0])",
                                         model_hash(model)))));
  write_profile(folder, model);
  EXPECT_THAT(content_of(file), testing::AllOf(HasSubstr("first"), HasSubstr("second")));
  EXPECT_EQ(JsonDocument(content_of(file)).root().size(), 2U);
  EXPECT_EQ(find_profile(folder, model).value().gradients[2].time, 4ms);
  EXPECT_EQ(stored_split(folder, model), std::nullopt);

  file_with(profiles_name, "[{");
  EXPECT_FAILS(invalid_argument, "not valid JSON", write_profile(folder, model));
  EXPECT_EQ(content_of(file), "[{");
  file_with(profiles_name, R"([{"loss": 3}])");
  EXPECT_FAILS(invalid_argument, "other than profiles", write_profile(folder, model));
}

TEST_F(Tuning, KeysMayHaveAnyCaseAndSpaces) {
  file_with(profiles_name, fmt::format(R"([{{"ModelHash": " MODEL{} ", "SPLIT ": [0], "ModelValue":
      {{"GradientSize": [8], " gradienttime": [0]}}}}])",
                                       model_hash(Gradients{{.bytes = 8}}).substr(5)));
  EXPECT_EQ(stored_split(folder, Gradients{{.bytes = 8}}), Split{0});
  write_profile(folder, Gradients{{.bytes = 8}});
  EXPECT_EQ(read_profile(folder / profiles_name).winner, std::nullopt);
}

TEST_F(Tuning, ThatFailsKeepsTheStoredWinner) {
  write_profile(folder, small_model, Split{0, 2});
  run_job({.ranks = 1}, [&](Rank& self) {
    const auto step = [] { throw Error(ErrorKind::system, "no data"); };
    EXPECT_FAILS(system, "no data",
                 tune_split(
                     self.world, small_model, folder, [](const Split& /*split*/) {}, step));
  });
  EXPECT_EQ(stored_split(folder, small_model), (Split{0, 2}));
}

TEST_F(Tuning, ProcessesThatWriteAtOnceLoseNothing) {
  const auto model_of = [](std::uint64_t number) { return Gradients{{.bytes = number}}; };
  run_job({.ranks = 4, .hosting = Hosting::processes}, [&](Rank& self) {
    for (int turn = 0; turn < 5; ++turn) {
      self.meet();
      write_profile(folder / "new", model_of((turn * 4) + self.rank), Split{0});
    }
  });
  for (int number = 0; number < 20; ++number) {
    EXPECT_TRUE(stored_split(folder / "new", model_of(number))) << number;
  }
}

TEST_F(Tuning, NamesInTheSummaryStayText) {
  const std::vector<SummaryRow> rows{{8, DataType::bf16, "g", "a,b", "say \"x\"", "=1+1", "c\nd"},
                                     {4, DataType::fp16, "g", "+a", "-a,", " @a", "a-b"}};
  write_summary(folder, rows);
  EXPECT_EQ(content_of(folder / summary_name),
            "No,gradient_size(byte),data_type,graph_id,group_name,gradient_node_name,"
            "trace_node_name,allreduce_node_name\n"
            "1,8,bfloat16,g,\"a,b\",\"say \"\"x\"\"\",'=1+1,\"c\nd\"\n"
            "2,4,float16,g,'+a,\"'-a,\",' @a,a-b\n");
}

TEST_F(Tuning, AllRanksTryAndKeepTheSameSplitsAndFindTheWinnerLater) {
  std::array<std::vector<Split>, 3> used;
  run_job({.ranks = 3}, [&](Rank& self) {
    Gradients own = small_model;
    own[1].time *= 1 + self.rank;
    const auto mine = self.rank == 0 ? folder : folder / "unused";
    EXPECT_EQ(tuned_split(self.world, own, mine), std::nullopt);
    const Split split = tune_split(
        self.world, own, mine, [&](const Split& next) { used[self.rank].push_back(next); },
        [&] { self.world.barrier(); });
    EXPECT_EQ(split, used[self.rank].back());
    EXPECT_EQ(tuned_split(self.world, own, mine), split);
  });
  EXPECT_THAT(used, testing::Each(used[0]));
  EXPECT_THAT(used[0], testing::IsSupersetOf({Split{1, 2}, Split{2}}));
  EXPECT_EQ(stored_split(folder, small_model), used[0].back());
  EXPECT_EQ(find_profile(folder, small_model).value().gradients[1].time, 3ms);
  EXPECT_FALSE(exists(folder / "unused"));
}

TEST_F(Tuning, AProfileWithoutAWinnerIsSearched) {
  const Gradients waiting{{.bytes = 1U << 20U}, {.bytes = 4, .time = 1h}};
  write_profile(folder, waiting);
  std::array<Split, 2> splits;
  run_job({}, [&](Rank& self) {
    splits[self.rank] = tuned_split(self.world, waiting, folder).value();
  });
  EXPECT_EQ(splits[0], splits[1]);
  // Which is better depends on the measured cost.
  EXPECT_THAT(splits[0], testing::AnyOf(Split{0, 1}, Split{1}));
}

TEST_F(Tuning, AFailureOfOneRankReachesAll) {
  file_with(profiles_name, "[{");
  run_job({.ranks = 3}, [&](Rank& self) {
    const auto tune = [&](const Gradients& gradients, const std::filesystem::path& place) {
      const auto step = [&] {
        if (self.rank == 1) throw Error(ErrorKind::system, "no data");
      };
      return tune_split(
          self.world, gradients, place, [](const Split& /*split*/) {}, step);
    };
    EXPECT_FAILS(invalid_argument, "not valid JSON", tuned_split(self.world, small_model, folder));
    EXPECT_FAILS(invalid_argument, "rank 0: cannot write", tune(small_model, folder));
    EXPECT_FAILS(mismatch, "rank 2: it has 4 gradients",
                 tuned_split(self.world, self.rank == 2 ? model : small_model, folder));
    Gradients own = small_model;
    if (self.rank == 1) own[2].time = -1ns;
    EXPECT_FAILS(invalid_argument, "rank 1: gradient 2", tune(own, ""));
    EXPECT_TRUE(fails(self.rank == 1 ? ErrorKind::system : ErrorKind::aborted, "",
                      [&] { tune(small_model, ""); }));
  });
}

ProcessResult tune_command(std::vector<std::string> flags) {
  flags.insert(flags.begin(), {"tune", fixtures()});
  return Process(plait_command(flags)).finish();
}

TEST(TuneCommand, ComparesTheBestSplitWithTheUsualOnes) {
  const ProcessResult result = tune_command({"--latency-us=10", "--bandwidth-gbs=1", "--json"});
  ASSERT_EQ(result.exit_code, 0) << result.errors;
  EXPECT_THAT(result.output, HasSubstr(R"("split":[0,1,2,3])"));
  const JsonDocument report(result.output);
  EXPECT_NEAR(report.root().at("exposed_us").number(), 11, 1e-6);
  EXPECT_NEAR(report.root().at("default_exposed_us").number(), 6021, 1e-6);
  EXPECT_NEAR(report.root().at("one_bucket_exposed_us").number(), 9011, 1e-6);
}

TEST(TuneCommand, MeasuresOrPredictsTheCost) {
  EXPECT_THAT(tune_command({}).output, HasSubstr("measured on 2 ranks"));
  EXPECT_THAT(tune_command({"--topology", "4x8"}).output,
              testing::AllOf(HasSubstr("predicted for 32 ranks"), HasSubstr("25 MiB")));
  EXPECT_THAT(tune_command({"--latency-us", "1"}).errors, HasSubstr("--bandwidth-gbs"));
}

}  // namespace
}  // namespace plait
