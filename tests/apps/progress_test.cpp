#include <fcntl.h>
#include <gmock/gmock.h>

#include <array>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "interfaces/host/descriptor.hpp"
#include "tests/support/process.hpp"

namespace plait {
namespace {

using testing::HasSubstr;

/// What `plait LINE` writes to a terminal that is its standard error, and `$tty` in the line.
struct TerminalRun {
  explicit TerminalRun(const std::string& line, const std::string& kind = "xterm") {
    const Descriptor ours(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
    EXPECT_EQ(::unlockpt(ours.get()), 0);
    const std::string tty = ::ptsname(ours.get());
    const ProcessResult result = Process({"sh", "-c", "exec \"$PLAIT_CLI\" " + line + " 2>$tty"},
                                         {.variables = {"tty=" + tty, "TERM=" + kind}})
                                     .finish();
    output = result.output;
    std::array<char, 4096> chunk{};
    for (ssize_t bytes = 0; (bytes = ::read(ours.get(), chunk.data(), chunk.size())) > 0;)
      written.append(chunk.data(), bytes);
    EXPECT_EQ(result.exit_code, 0) << written;
  }

  /// What stays visible.
  [[nodiscard]] std::string screen() const {
    std::string lines;
    std::string line;
    for (std::size_t at = 0, column = 0; at < written.size(); ++at) {
      if (written.compare(at, 3, "\033[K") == 0) {
        line.resize(column);
        at += 2;
      } else if (written[at] == '\r') {
        column = 0;
      } else if (written[at] == '\n') {
        lines += std::exchange(line, "") + '\n';
      } else {
        line.replace(column++, 1, 1, written[at]);
      }
    }
    return lines + line;
  }

  std::string output;
  std::string written;
};

TEST(ProgressLine, ShowsOnATerminalAndLeavesNothingThereOrInTheJson) {
  for (const auto& [line, words] : {std::pair{"bench all_reduce -e 256 -n 1", "2/3 sizes"},
                                    {"soak --calls 20", "0/20 calls"},
                                    {"plan all_reduce --topology 4 --verify", "verifying"}}) {
    const TerminalRun run(std::string(line) + " --json");
    EXPECT_THAT(run.written, HasSubstr(words));
    EXPECT_EQ(run.screen(), "") << line;
    EXPECT_TRUE(nlohmann::json::accept(run.output)) << line;
  }
}

TEST(ProgressLine, GivesWayToATableOnTheSameTerminal) {
  const TerminalRun run("bench all_reduce -e 256 -n 1 >$tty");
  EXPECT_THAT(run.written, HasSubstr("1/3 sizes"));
  EXPECT_THAT(run.screen(), testing::StartsWith("# plait bench"));
  EXPECT_THAT(run.screen(), testing::Not(HasSubstr("timing")));
}

TEST(ProgressLine, StaysOffAPipeAndADumbTerminal) {
  EXPECT_EQ(Process(plait_command({"plan", "all_reduce", "--verify"})).finish().errors, "");
  EXPECT_EQ(TerminalRun("plan all_reduce --verify", "dumb").written, "");
}

}  // namespace
}  // namespace plait
