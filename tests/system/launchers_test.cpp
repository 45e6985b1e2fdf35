// What a process makes of its launchers' variables.

#include "platform/net/addresses.hpp"
#include "platform/os/launcher.hpp"
#include "tests/system/crowd.hpp"

namespace plait {
namespace {

using testing::HasSubstr;

ProcessResult run_alone(const Words& variables) {
  Crowd job;
  job.start({first_program()}, variables);
  return job.finish();
}

void expect_refusal(const ProcessResult& result, const std::string& words) {
  EXPECT_NE(result.exit_code, 0);
  EXPECT_EQ(result.output, "");
  EXPECT_THAT(result.errors, HasSubstr(words));
}

bool is_installed(const std::string& program) {
  return Process({"sh", "-c", "command -v " + program}).finish().exit_code == 0;
}

Words mpirun_command(const Words& launcher, const Words& arguments) {
  // An input that never ends: MPICH's mpirun fails if it passes the end on after a short job is
  // over.
  Words command{"bash", "-c", R"(exec "$@" <> <(:))", "bash"};
  command.insert(command.end(), launcher.begin(), launcher.end());
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

class Mpirun : public testing::TestWithParam<Words> {
 protected:
  void SetUp() override {
    if (!is_installed(GetParam()[0])) GTEST_SKIP() << GetParam()[0] << " is not installed";
  }

  static ProcessResult run(const Words& arguments, const Words& variables = {}) {
    Crowd job;
    job.start(mpirun_command(GetParam(), arguments), variables);
    return job.finish();
  }
};

INSTANTIATE_TEST_SUITE_P(, Mpirun,
                         testing::Values(Words{"mpirun.openmpi", "--allow-run-as-root",
                                               "--oversubscribe", "--mca", "oob_tcp_if_include",
                                               "lo"},
                                         Words{"mpirun.mpich", "-iface", "lo"}));

TEST_P(Mpirun, StartsTwoJobsAtOnceWithNoSettings) {
  Crowd jobs;
  for (const char* ranks : {"2", "3"})
    jobs.start(mpirun_command(GetParam(), {"-n", ranks, first_program()}), {});
  const ProcessResult result = jobs.finish();
  expect_sums(result, 2);
  expect_sums(result, 3);
}

TEST_P(Mpirun, StartsOneJobWhateverVariablesItInherits) {
  for (const Words& stale : {Words{"RANK=0", "WORLD_SIZE=1"}, Words{"RANK=0", "WORLD_SIZE=2"},
                             Words{"PLAIT_RANK=0", "PLAIT_SIZE=1"}}) {
    expect_sums(run({"-n", "2", first_program()}, stale), 2);
  }
}

TEST_P(Mpirun, RefusesRanksThatAScriptWouldLeaveAlone) {
  const ProcessResult result = run(
      {"-n", "2", "sh", "-c", "export RANK=0 WORLD_SIZE=1; sh -c '$0; :' $0; :", first_program()});
  EXPECT_EQ(result.output, "");
  EXPECT_THAT(result.errors, HasSubstr("unset the variables that are stale"));
}

TEST_P(Mpirun, YieldsToALauncherThatItStarts) {
  for (const int ranks : {1, 3}) {
    const ProcessResult result = run({"-n", "2", variable("PLAIT_CLI").value(), "launch", "--ranks",
                                      std::to_string(ranks), "--", first_program()});
    expect_sums(result, ranks);
    EXPECT_EQ(lines_of(result.output).size(), 2 * ranks);
  }
}

TEST(Launchers, OneThatGivesNoSizeIsRefused) {
  // As prterun 3 sets them.
  expect_refusal(run_alone({"PMIX_RANK=0", "PMIX_NAMESPACE=prterun-a-7@1", "PRTE_LAUNCHED=1"}),
                 "use mpirun");
  expect_refusal(run_alone({"PMIX_RANK=1", "PMIX_NAMESPACE=other"}), "use mpirun");
  expect_refusal(run_alone({"WORLD_SIZE=2"}), "set both");
  expect_refusal(run_alone({"RANK=1"}), "set both");
  if (!is_installed("mpirun.mpich")) GTEST_SKIP() << "mpirun.mpich is not installed";
  Crowd job;
  job.start(
      mpirun_command({"mpirun.mpich", "-iface", "lo"}, {"-pmi-port", "-n", "2", first_program()}),
      {});
  const ProcessResult result = job.finish();
  EXPECT_THAT(result.output, testing::Not(HasSubstr("the sum")));
  EXPECT_THAT(result.errors, HasSubstr("leave out -pmi-port"));
}

// As on a second host, where the launcher's daemon sets all the variables at once.
TEST(Launchers, ARankIsNotAloneIfAnotherLauncherMayBeTheInnerOne) {
  expect_refusal(
      run_alone({"RANK=0", "WORLD_SIZE=1", "OMPI_COMM_WORLD_RANK=1", "OMPI_COMM_WORLD_SIZE=2"}),
      "unset the variables that are stale");
}

TEST(Launchers, ABatchScriptWithoutSrunIsOneRank) {
  Crowd job;
  job.start({first_program()}, {"SLURM_PROCID=0", "SLURM_NTASKS=4", "SLURM_JOB_ID=1"});
  expect_sums(job.finish(), 1);
}

TEST(Launchers, AJobOnSeveralHostsNeedsToKnowItsRoot) {
  Crowd job;
  job.start({first_program()},
            {"OMPI_COMM_WORLD_RANK=1", "OMPI_COMM_WORLD_SIZE=4", "OMPI_COMM_WORLD_LOCAL_SIZE=2"});
  EXPECT_THAT(job.finish().errors, HasSubstr("set PLAIT_ROOT"));
}

TEST(Launchers, TheFirstHostOfASlurmListIsRankZeros) {
  EXPECT_EQ(first_host_of("node[03-07,12],login1"), "node03");
  EXPECT_EQ(first_host_of("rack[2,4]-n[10-11]"), "rack2-n10");
  EXPECT_EQ(first_host_of("a,b[1-2]"), "a");
  EXPECT_EQ(first_host_of("broken[1"), "broken1");
}

TEST(Launchers, ARootIsAHostWithOrWithoutAPort) {
  const auto parsed = [](const char* text) {
    const auto where = parse_host_and_port(text);
    return where ? fmt::format("{} {}", where->host, where->port) : "refused";
  };
  EXPECT_EQ(parsed("node1"), "node1 0");
  EXPECT_EQ(parsed("127.0.0.1:80"), "127.0.0.1 80");
  EXPECT_EQ(parsed("::1"), "::1 0");
  EXPECT_EQ(parsed("[::1]:80"), "::1 80");
  for (const char* bad : {"", ":80", "node:", "node:65536", "[::1", "http://node"})
    EXPECT_EQ(parsed(bad), "refused") << bad;
}

TEST(Launchers, AskingForRdmaWithoutADeviceSaysWhyNot) {
  const ProcessResult result =
      Process(plait_command({"bench", "barrier", "--ranks", "2", "--transport", "verbs"}),
              {.variables = {"PLAIT_IB_DEVICE=no-such"}})
          .finish();
  EXPECT_NE(result.exit_code, 0);
  EXPECT_THAT(result.errors, HasSubstr("RDMA"));
}

}  // namespace
}  // namespace plait
