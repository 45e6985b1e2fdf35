// Real programs, on hosts of their own.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <filesystem>

#include "platform/os/random.hpp"
#include "platform/os/variables.hpp"
#include "tests/support/process.hpp"
#include "tests/system/crowd.hpp"
#include "tests/system/harness.hpp"
#include "tests/system/hosts.hpp"

namespace plait {
namespace {

using testing::HasSubstr;
using testing::Not;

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
  const std::string root = TwoHosts::address(0) + ":4000";
  crowd().start(hosts().on(0, {first_program()}), seat(0, 2, root, {"PLAIT_SECRET=right"}));
  Crowd stranger;
  stranger.start(hosts().on(1, {first_program()}), seat(1, 2, root, {"PLAIT_SECRET=wrong"}));
  EXPECT_THAT(stranger.finish().errors, HasSubstr("another secret"));
  crowd().start(hosts().on(1, {first_program()}), seat(1, 2, root, {"PLAIT_SECRET=right"}));
  expect_sums(crowd().finish(), 2);
}

}  // namespace
}  // namespace plait
