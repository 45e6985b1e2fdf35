// `Process::finish` returns only when no descendant holds the outputs, so a process that outlives
// its job fails any of these tests.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sched.h>

#include <csignal>
#include <string>
#include <vector>

#include "tests/support/process.hpp"

namespace plait {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::UnorderedElementsAre;

std::vector<std::string> shell_job(int ranks, const std::string& script) {
  return plait_command({"launch", "--ranks", std::to_string(ranks), "--", "sh", "-c", script});
}

ProcessResult run_script(int ranks, const std::string& script) {
  return Process(shell_job(ranks, script)).finish();
}

void await_lines(Process& job, int count) {
  for (int line = 0; line < count; ++line) job.read_line();
}

/// Ends a script: announces the rank, and runs its traps as signals come.
constexpr const char* idle = "echo ready; while :; do sleep 600 & wait $!; done";

/// A rank with a descendant that has left its session and ignores SIGTERM. Prints one line.
constexpr const char* with_daemon = "(setsid sh -c 'trap \"\" TERM; echo $$; sleep 600' &); ";

TEST(Launch, TellsEachRankItsPlace) {
  const auto result =
      Process(shell_job(3, "echo $PLAIT_RANK $RANK $LOCAL_RANK $PLAIT_SIZE $WORLD_SIZE"),
              {.variables = {"PLAIT_RANK=7", "WORLD_SIZE=9"}})
          .finish();
  EXPECT_EQ(result.exit_code, 0);
  EXPECT_EQ(result.errors, "");
  EXPECT_THAT(lines_of(result.output), UnorderedElementsAre("0 0 0 3 3", "1 1 1 3 3", "2 2 2 3 3"));
}

TEST(Launch, GivesEachJobItsOwnRoot) {
  const auto roots = lines_of(run_script(2, "echo $PLAIT_ROOT").output);
  ASSERT_THAT(roots, ElementsAre(MatchesRegex("unix:plait-launch-[0-9a-f]+"), roots.at(0)));
  EXPECT_NE(run_script(1, "echo $PLAIT_ROOT").output, roots[0] + "\n");
}

TEST(Launch, PassesArgumentsOnUntouched) {
  const auto command = plait_command({"launch", "--ranks", "1", "--", "printf", "<%s>", "--help",
                                      "bench", "", "a b", "[a,b]", "--", "--ranks"});
  EXPECT_EQ(Process(command).finish().output, "<--help><bench><><a b><[a,b]><--><--ranks>");
}

TEST(Launch, GivesInputToRankZeroOnly) {
  Process job(shell_job(3, "echo $RANK:$(cat)"));
  job.write("text");
  EXPECT_THAT(lines_of(job.finish().output), UnorderedElementsAre("0:text", "1:", "2:"));
}

TEST(Launch, LetsRankZeroReadTheTerminal) {
  Process job(shell_job(2, "read line; echo $RANK:$line"), {.terminal = true});
  job.write("typed\n");
  EXPECT_THAT(lines_of(job.finish().output), UnorderedElementsAre("0:typed", "1:"));
}

TEST(Launch, ReturnsTheCodeOfTheFirstRankToFail) {
  const auto result = run_script(3, "[ $RANK = 1 ] && exit 7; sleep 600");
  EXPECT_EQ(result.exit_code, 7);
  EXPECT_EQ(result.errors, "plait: rank 1 exited with code 7\n");
}

TEST(Launch, ReportsARankThatWasKilled) {
  const auto result = run_script(2, "[ $RANK = 0 ] || kill -KILL $$");
  EXPECT_EQ(result.exit_code, 128 + SIGKILL);
  EXPECT_THAT(result.errors, HasSubstr("rank 1 was ended by signal 9"));
}

TEST(Launch, AsksTheOtherRanksToEndAndThenKillsThem) {
  const std::string script = "[ $RANK = 0 ] && { read go; exit 3; }; trap 'echo asked' TERM; ";
  Process job(shell_job(2, script + idle));
  await_lines(job, 1);
  const auto result = job.finish();
  EXPECT_EQ(result.exit_code, 3);
  EXPECT_EQ(result.output, "asked\n");
}

TEST(Launch, SaysOnceThatAProgramCannotBeRun) {
  const auto missing =
      Process(plait_command({"launch", "--ranks", "4", "--", "./absent"})).finish();
  EXPECT_EQ(missing.exit_code, 127);
  EXPECT_THAT(lines_of(missing.errors), ElementsAre(HasSubstr("\"./absent\"")));
  EXPECT_EQ(Process(plait_command({"launch", "--ranks", "4", "--", "/"})).finish().exit_code, 126);
}

TEST(Launch, RefusesBadArgumentsInOneLine) {
  for (const auto& arguments :
       std::vector<std::vector<std::string>>{{},
                                             {"lunch"},
                                             {"launch", "--", "true"},
                                             {"launch", "--ranks", "2"},
                                             {"launch", "--ranks", "0", "--", "true"},
                                             {"launch", "--ranks", "two", "--", "true"},
                                             {"launch", "--ranks", "2", "--pinn", "--", "true"}}) {
    const auto result = Process(plait_command(arguments)).finish();
    EXPECT_EQ(result.exit_code, 2) << result.errors;
    EXPECT_THAT(lines_of(result.errors), ElementsAre(testing::StartsWith("plait: ")));
  }
}

TEST(Launch, PassesSignalsOn) {
  const std::string traps = "trap 'echo poked' USR1; trap 'echo ending; exit 0' TERM; ";
  Process job(shell_job(2, traps + idle));
  await_lines(job, 2);
  kill(job.id(), SIGUSR1);
  EXPECT_EQ(job.read_line(), "poked");
  EXPECT_EQ(job.read_line(), "poked");
  kill(job.id(), SIGTERM);
  const auto result = job.finish();
  EXPECT_EQ(result.output, "ending\nending\n");
  EXPECT_EQ(result.exit_code, 0);
}

TEST(Launch, EndsOnControlC) {
  Process job(shell_job(2, idle), {.terminal = true});
  await_lines(job, 2);
  job.write("\x03");
  EXPECT_EQ(job.finish().exit_code, 128 + SIGINT);
}

TEST(Launch, DeliversControlCOnce) {
  const std::string traps = "trap 'echo interrupted' INT; trap 'exit 0' TERM; ";
  Process job(shell_job(2, traps + idle), {.terminal = true});
  await_lines(job, 2);
  // While the launcher is stopped, a copy from it cannot merge with the terminal's own signal.
  kill(job.id(), SIGSTOP);
  job.write("\x03");
  EXPECT_EQ(job.read_line(), "interrupted");
  EXPECT_EQ(job.read_line(), "interrupted");
  kill(job.id(), SIGCONT);
  kill(job.id(), SIGTERM);
  EXPECT_EQ(job.finish().output, "");
}

TEST(Launch, EndsWhatRanksLeaveBehind) {
  Process job(shell_job(1, std::string(with_daemon) + "cat"));
  const pid_t daemon = std::stoi(job.read_line());
  EXPECT_EQ(job.finish().exit_code, 0);
  EXPECT_NE(kill(daemon, 0), 0);
}

TEST(Launch, LeavesNoOrphanWhenItIsKilled) {
  Process job(shell_job(2, std::string(with_daemon) + idle));
  await_lines(job, 4);
  kill(job.id(), SIGKILL);
  EXPECT_EQ(job.finish().exit_code, 128 + SIGKILL);
}

TEST(Launch, LeavesNoOrphanWhenItsSupervisorIsKilled) {
  Process job(shell_job(1, std::string(with_daemon) + "read go; kill -KILL $PPID; sleep 600"));
  await_lines(job, 1);
  const auto result = job.finish();
  EXPECT_EQ(result.exit_code, 1);
  EXPECT_THAT(result.errors, HasSubstr("supervisor"));
}

TEST(Launch, PinsRanksToDifferentCpus) {
  cpu_set_t allowed;
  ASSERT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  if (CPU_COUNT(&allowed) < 2) GTEST_SKIP() << "needs two CPUs";
  const auto masks =
      lines_of(Process(plait_command({"launch", "--ranks", "2", "--pin", "--", "grep",
                                      "Cpus_allowed_list", "/proc/self/status"}))
                   .finish()
                   .output);
  ASSERT_EQ(masks.size(), 2);
  EXPECT_NE(masks[0], masks[1]);
}

}  // namespace
}  // namespace plait
