// Real programs, under real launchers and on hosts of their own.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <list>

#include "apps/library/startup/launcher.hpp"
#include "platform/addresses.hpp"
#include "platform/random.hpp"
#include "platform/variables.hpp"
#include "tests/support/process.hpp"
#include "tests/system/harness.hpp"
#include "tests/system/hosts.hpp"

namespace plait {
namespace {

using testing::HasSubstr;
using testing::Not;
using Words = std::vector<std::string>;

std::string first_program() { return variable("PLAIT_FIRST_PROGRAM").value(); }

std::string sum_line(int rank, int size) {
  return fmt::format("rank {} of {}: the sum is {}", rank, size, size * (size + 1) / 2);
}

/// Processes that run side by side.
class Crowd {
 public:
  void start(const Words& command, Words variables) {
    variables.insert(variables.begin(), "PLAIT_CONNECT_TIMEOUT=60");
    processes_.emplace_back(command, ProcessOptions{.variables = variables});
  }

  /// Their outputs together, and the last exit code that is not 0.
  ProcessResult finish() {
    ProcessResult all;
    for (Process& process : processes_) {
      const ProcessResult result = process.finish();
      all = {result.exit_code != 0 ? result.exit_code : all.exit_code, all.output + result.output,
             all.errors + result.errors};
    }
    processes_.clear();
    return all;
  }

 private:
  std::list<Process> processes_;
};

void expect_sums(const ProcessResult& result, int size) {
  EXPECT_EQ(result.exit_code, 0) << result.errors;
  for (int rank = 0; rank < size; ++rank)
    EXPECT_THAT(result.output, HasSubstr(sum_line(rank, size)));
}

Words seat(int rank, int size, const std::string& root, const Words& more = {}) {
  Words variables{fmt::format("PLAIT_RANK={}", rank), fmt::format("PLAIT_SIZE={}", size),
                  "PLAIT_ROOT=" + root};
  variables.insert(variables.end(), more.begin(), more.end());
  return variables;
}

class Mpirun : public testing::TestWithParam<Words> {};

INSTANTIATE_TEST_SUITE_P(, Mpirun,
                         testing::Values(Words{"mpirun.openmpi", "--allow-run-as-root",
                                               "--oversubscribe", "--mca", "oob_tcp_if_include",
                                               "lo"},
                                         Words{"mpirun.mpich", "-iface", "lo"}));

TEST_P(Mpirun, StartsTwoJobsAtOnceWithNoSettings) {
  if (Process({"sh", "-c", "command -v " + GetParam()[0]}).finish().exit_code != 0)
    GTEST_SKIP() << GetParam()[0] << " is not installed";
  Crowd jobs;
  for (const char* ranks : {"2", "3"}) {
    // An input that never ends: MPICH's mpirun fails if it passes the end on after a short job is
    // over.
    Words command{"bash", "-c", R"(exec "$@" <> <(:))", "bash"};
    command.insert(command.end(), GetParam().begin(), GetParam().end());
    command.insert(command.end(), {"-n", ranks, first_program()});
    jobs.start(command, {});
  }
  const ProcessResult result = jobs.finish();
  expect_sums(result, 2);
  expect_sums(result, 3);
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

class Hosts : public testing::Test {
 protected:
  void SetUp() override {
    if (const std::string why = TwoHosts::why_impossible(); !why.empty()) GTEST_SKIP() << why;
    hosts_.emplace();
  }

  /// Two ranks on each host, the last one first.
  ProcessResult run_four(const Words& command, const std::function<Words(int)>& variables) {
    start_four(command, variables);
    return crowd_.finish();
  }

  void start_four(const Words& command, const std::function<Words(int)>& variables) {
    for (const int rank : {3, 2, 1, 0})
      crowd_.start(hosts().on(rank / 2, command), variables(rank));
  }

  const TwoHosts& hosts() { return *hosts_; }
  Crowd& crowd() { return crowd_; }

 private:
  std::optional<TwoHosts> hosts_;
  Crowd crowd_;
};

TEST_F(Hosts, ShareMemoryInsideAndUseTcpBetweenAndSayWhy) {
  for (const std::string& root : {TwoHosts::address(0) + ":4000", TwoHosts::address6(0)}) {
    const ProcessResult result = run_four({first_program()}, [&](int rank) {
      return seat(rank, 4, root, {"PLAIT_LOG=info", "PLAIT_ALGO=level0:mesh"});
    });
    expect_sums(result, 4);
    EXPECT_THAT(result.errors, HasSubstr("rank 2 to rank 3, for collectives: shared memory"));
    EXPECT_THAT(result.errors, HasSubstr("rank 1 to rank 3, for collectives: TCP, because they are "
                                         "on one machine, but share neither"));
    EXPECT_THAT(result.errors, Not(HasSubstr("rank 0 to rank 3")));
  }
}

TEST_F(Hosts, TheHierarchySendsFewerBytesBetweenThemThanAFlatRing) {
  const auto bytes_with = [&](const std::string& algorithm) {
    const std::uint64_t before = hosts().bytes_carried();
    const ProcessResult result =
        run_four(plait_command({"bench", "all_reduce", "-b", "4M", "-e", "4M", "-n", "2", "-w", "1",
                                "--algo", algorithm}),
                 [](int rank) { return seat(rank, 4, TwoHosts::address(0)); });
    EXPECT_EQ(result.exit_code, 0) << result.errors;
    return static_cast<double>(hosts().bytes_carried() - before);
  };
  // Each host sends the whole buffer once, against one and a half times.
  EXPECT_NEAR(bytes_with("level0:ring;level1:ring") / bytes_with("flat:ring"), 2.0 / 3, 0.05);
}

TEST_F(Hosts, RunTwoJobsOfTorchrunAndOneOfSrunAtOnce) {
  for (const char* port : {"29500", "29501"}) {
    start_four({first_program()}, [&](int rank) {
      return Words{fmt::format("RANK={}", rank),
                   "WORLD_SIZE=4",
                   "LOCAL_WORLD_SIZE=2",
                   "MASTER_ADDR=" + TwoHosts::address(0),
                   fmt::format("MASTER_PORT={}", port),
                   "TORCHELASTIC_RUN_ID=none"};
    });
  }
  const ProcessResult result = run_four({first_program()}, [](int rank) {
    return Words{fmt::format("SLURM_PROCID={}", rank),
                 "SLURM_STEP_NUM_TASKS=4",
                 "SLURM_JOB_ID=7",
                 "SLURM_STEP_ID=0",
                 "SLURM_STEP_NUM_NODES=2",
                 "SLURM_STEP_NODELIST=10.77.0.[1-2]"};
  });
  expect_sums(result, 4);
  EXPECT_EQ(lines_of(result.output).size(), 12);
}

// As on Debian, where a machine's own name stands for 127.0.1.1. Each host also has an interface
// that comes first, and that the other cannot reach.
TEST_F(Hosts, AdvertiseTheirRouteAndNotTheirName) {
  for (const int host : {0, 1}) {
    hosts().run(host, {"ip", "address", "del", TwoHosts::address(host) + "/24", "dev", "cable"});
    hosts().run(host, {"ip", "address", "add", fmt::format("10.78.{}.1/24", host), "dev", "cable",
                       "label", "cable:lost"});
    hosts().run(host, {"ip", "address", "add", TwoHosts::address(host) + "/24", "dev", "cable"});
  }
  const auto root = [](int rank) {
    return rank == 0   ? "nowhere.invalid:4000"
           : rank == 1 ? "127.0.1.1:4000"
                       : TwoHosts::address(0) + ":4000";
  };
  expect_sums(run_four({first_program()}, [&](int rank) { return seat(rank, 4, root(rank)); }), 4);

  const ProcessResult misled = run_four({first_program()}, [&](int rank) {
    return seat(rank, 4, root(rank), {"PLAIT_SOCKET_IFNAME=cable:lost"});
  });
  EXPECT_THAT(misled.errors, HasSubstr("at tcp:10.78.1.1"));
}

TEST_F(Hosts, ShareMemoryThroughASocketDirectory) {
  const std::filesystem::path volume = "/tmp/plait-test-" + random_hex(4);
  std::filesystem::create_directory(volume);
  const ProcessResult result = run_four({first_program()}, [&](int rank) {
    return seat(rank, 4, "unix:job", {"PLAIT_LOG=info", "PLAIT_SOCKET_DIR=" + volume.string()});
  });
  expect_sums(result, 4);
  EXPECT_THAT(result.errors, HasSubstr("rank 0 to rank 2, for collectives: shared memory"));
  EXPECT_TRUE(std::filesystem::is_empty(volume));
  std::filesystem::remove_all(volume);
}

TEST_F(Hosts, ATimeoutNamesTheRanksThatDidNotCome) {
  for (const int rank : {0, 3})
    crowd().start(hosts().on(rank / 2, {"env", "PLAIT_CONNECT_TIMEOUT=2", first_program()}),
                  seat(rank, 5, TwoHosts::address(0)));
  EXPECT_THAT(crowd().finish().errors, HasSubstr("ranks 1-2, 4 of 5 did not come"));
}

TEST_F(Hosts, ARankWithAnotherSecretIsTurnedAwayAndHarmsNobody) {
  crowd().start(hosts().on(0, {first_program()}),
                seat(0, 2, TwoHosts::address(0), {"PLAIT_SECRET=right"}));
  Crowd stranger;
  stranger.start(hosts().on(1, {first_program()}),
                 seat(1, 2, TwoHosts::address(0), {"PLAIT_SECRET=wrong"}));
  EXPECT_THAT(stranger.finish().errors, HasSubstr("another secret"));
  crowd().start(hosts().on(1, {first_program()}),
                seat(1, 2, TwoHosts::address(0), {"PLAIT_SECRET=right"}));
  expect_sums(crowd().finish(), 2);
}

}  // namespace
}  // namespace plait
