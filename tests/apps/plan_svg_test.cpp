#include <fmt/format.h>
#include <gmock/gmock.h>

#include <climits>
#include <map>

#include "interfaces/host/text.hpp"
#include "tests/support/process.hpp"
#include "tests/support/scratch_folder.hpp"

namespace plait {
namespace {

using testing::HasSubstr;
using testing::UnorderedElementsAreArray;

class PlanPicture : public ScratchFolder {
 protected:
  std::string draw(const std::string& line) const {
    std::vector<std::string> words{"plan", "--svg", folder / "plan.svg"};
    for (const std::string_view word : split(line, ' ')) words.emplace_back(word);
    const ProcessResult result = Process(plait_command(words)).finish();
    EXPECT_EQ(result.exit_code, 0) << result.errors;
    std::string svg;
    std::getline(std::ifstream(folder / "plan.svg"), svg, '\0');
    return svg;
  }

  /// The tooltips of the arrows with this head.
  static std::vector<std::string> arrows_in(const std::string& svg, const std::string& head) {
    std::vector<std::string> arrows;
    for (const std::string& line : lines_of(svg)) {
      const std::size_t start = line.find("step ");
      if (start != std::string::npos && line.find("url(#" + head) != std::string::npos)
        arrows.push_back(line.substr(start, line.find('<', start) - start));
    }
    return arrows;
  }
};

TEST_F(PlanPicture, OfARingHasAnArrowToTheRightFromEachRankInEachStep) {
  const std::string svg = draw("all_reduce --topology 4 --algo ring --bytes 4K");
  for (const auto& [head, first_step] : {std::pair{"reduces", 0}, {"copies", 3}}) {
    std::vector<std::string> expected;
    for (int step = first_step; step < first_step + 3; ++step) {
      for (int rank = 0; rank < 4; ++rank) {
        expected.push_back(
            fmt::format("step {}: rank {} to rank {}, 1024 B", step, rank, (rank + 1) % 4));
      }
    }
    EXPECT_THAT(arrows_in(svg, head), UnorderedElementsAreArray(expected));
  }
}

TEST_F(PlanPicture, ShowsNoRankPassingOnWhatItHasNotYetReceived) {
  const std::vector arrows = arrows_in(draw("broadcast --topology 2x4 --algo NHR"), "copies");
  std::map<int, int> first_sent;
  std::map<int, int> first_reached;
  for (const std::string& arrow : arrows) {
    const auto words = split(arrow, ' ');
    const auto number = [&](int word) { return std::stoi(std::string(words.at(word))); };
    for (int* step : {&first_sent.try_emplace(number(3), INT_MAX).first->second,
                      &first_reached.try_emplace(number(6), INT_MAX).first->second})
      *step = std::min(*step, number(1));
  }
  for (int rank = 1; rank < 8; ++rank) EXPECT_GT(first_sent.at(rank), first_reached.at(rank));
}

TEST_F(PlanPicture, OfALargeJobSaysWhatItLeavesOut) {
  const std::string svg = draw("all_gather --topology 100 --algo ring --rank 40");
  for (const char* words : {">rank 32<", ">rank 47<", ">84 others<", "first 64 of 99 steps"})
    EXPECT_THAT(svg, HasSubstr(words));
  EXPECT_EQ(arrows_in(svg, "copies").size(), 17U * 64);
}

TEST_F(PlanPicture, OfOneRankSaysThatNothingIsSent) {
  EXPECT_THAT(draw("all_reduce --topology 1"), HasSubstr("Nothing is sent"));
}

TEST_F(PlanPicture, NamesAFileThatCannotBeWritten) {
  const std::string path = folder / "missing" / "plan.svg";
  const ProcessResult result = Process(plait_command({"plan", "barrier", "--svg", path})).finish();
  EXPECT_EQ(result.exit_code, 1);
  EXPECT_THAT(result.errors, HasSubstr("cannot write \"" + path));
}

}  // namespace
}  // namespace plait
