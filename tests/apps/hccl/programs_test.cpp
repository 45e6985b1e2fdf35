// The examples, built as a user builds them, and the profiler.

#include <fstream>
#include <list>
#include <optional>

#include "acl/acl_prof.h"
#include "tests/apps/hccl/fixture.hpp"
#include "tests/support/process.hpp"
#include "tests/system/hosts.hpp"

namespace plait::hccl_test {
namespace {

using testing::HasSubstr;
using Words = std::vector<std::string>;

constexpr const char* as_c = "-xc\n-std=c99";
constexpr const char* as_cpp = "-xc++\n-std=c++11";

std::string from_meson(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) throw std::runtime_error("run this through meson test");
  return value;
}

/// Of the lines that hold `text`.
int count_in(const std::string& path, const std::string& text) {
  std::ifstream file(path);
  int count = 0;
  for (std::string line; std::getline(file, line);)
    count += line.find(text) != std::string::npos ? 1 : 0;
  return count;
}

class HcclPrograms : public Hccl {
 protected:
  void build(const std::string& example, const std::string& language) {
    program = folder / example;
    const ProcessResult built =
        Process(lines_of(from_meson("PLAIT_COMPILER") + "\n" + language +
                         "\n-Wall\n-Wextra\n-pedantic\n-Werror\n-o" + program + "\n" +
                         from_meson("PLAIT_EXAMPLES") + "/" + example + ".c\n" +
                         from_meson("PLAIT_HCCL_FLAGS")))
            .finish();
    EXPECT_EQ(built.exit_code, 0) << built.errors;
  }

  /// Four ranks of `hccl_timing`, two on each host if there are hosts. Returns their logs.
  std::string run_timing(const Words& arguments, const std::function<Words(int host)>& variables) {
    std::list<Process> processes;
    for (int rank = 0; rank < 4; ++rank) {
      Words command{program, std::to_string(rank), "4"};
      command.insert(command.end(), arguments.begin(), arguments.end());
      processes.emplace_back(hosts ? hosts->on(rank / 2, command) : command,
                             ProcessOptions{.variables = variables(rank / 2)});
    }
    std::string logs;
    for (int rank = 0; Process & process : processes) {
      const ProcessResult result = process.finish();
      EXPECT_EQ(result.exit_code, 0) << result.errors;
      const std::string half = rank++ % 2 == 0 ? "2," : "4,";
      EXPECT_THAT(result.output, HasSubstr(" 0 wrong, its half sums to " + half));
      logs += result.errors;
    }
    return logs;
  }

  std::string program;
  std::optional<TwoHosts> hosts;
};

TEST_F(HcclPrograms, TheAllReduceRunsAsCAndCppOnThreadsAndProcesses) {
  for (const char* language : {as_c, as_cpp}) {
    build("hccl_all_reduce", language);
    for (const char* kind : {"threads", "processes"}) {
      const ProcessResult run = Process({program, kind, "3"}).finish();
      EXPECT_EQ(run.exit_code, 0) << run.errors;
      EXPECT_THAT(lines_of(run.output),
                  testing::UnorderedElementsAre("rank 0 of 3: the sums go from 3 to 300000",
                                                "rank 1 of 3: the sums go from 3 to 300000",
                                                "rank 2 of 3: the sums go from 3 to 300000"));
    }
  }
}

TEST_F(HcclPrograms, TheTimingsRanksShareOneProfile) {
  build("hccl_timing", as_cpp);
  run_timing({"root-info", folder / "root", folder / "new/profile"},
             [](int /*host*/) { return Words(); });
  const std::string trace = folder / "new/profile/trace.json";
  EXPECT_EQ(count_in(trace, R"("name":"HcclAllReduce")"), 4 * 22);
  EXPECT_EQ(count_in(trace, R"("timing, rank 3")"), 1);
}

TEST_F(HcclPrograms, TheTimingRunsOnTwoHostsFromARootInfoAndFromRankTables) {
  if (const std::string why = TwoHosts::why_impossible(); !why.empty()) GTEST_SKIP() << why;
  build("hccl_timing", as_c);
  hosts.emplace();
  unsetenv("PLAIT_SOCKET_IFNAME");
  set("PLAIT_LOG", "info");
  set("HCCL_CONNECT_TIMEOUT", "30");
  const auto expect_tcp_between_hosts = [](const std::string& logs) {
    EXPECT_THAT(logs, HasSubstr(R"("timing": rank 2 to rank 3, for collectives: shared memory)"));
    EXPECT_THAT(logs, HasSubstr(R"("timing_sub_1": rank 0 to rank 1, for collectives: TCP)"));
  };
  const auto nothing = [](int /*host*/) { return Words(); };
  expect_tcp_between_hosts(run_timing({"root-info", folder / "by_default"}, nothing));

  // From here on each host's first address is one that the other cannot reach.
  for (const int host : {0, 1}) {
    hosts->run(host, {"ip", "address", "add", "10.78." + std::to_string(host) + ".1/24", "dev",
                      "lo", "label", "lo:lost"});
  }
  const Process root(hosts->on(0, {program, "0", "2", "root-info", folder / "misled"}));
  EXPECT_THAT(
      Process(hosts->on(1, {program, "1", "2", "root-info", folder / "misled"})).finish().errors,
      testing::ContainsRegex("10.78.0.1.*set PLAIT_IF_IP or HCCL_IF_IP"));
  run_timing({"root-info", folder / "by_name"},
             [](int /*host*/) { return Words{"HCCL_SOCKET_IFNAME=^=lo:lost"}; });
  run_timing({"root-info", folder / "by_address"}, [](int host) {
    return Words{"HCCL_SOCKET_IFNAME=lo:lost", "HCCL_IF_IP=" + TwoHosts::address6(host)};
  });
  EXPECT_EQ(count_in(folder / "by_address", TwoHosts::address6(0)), 1);

  set("PLAIT_SECRET", "a secret that only this test's two hosts have");
  const std::string table = folder / "table.json";
  std::ofstream(table) << R"({"version": "1.0", "status": "completed", "server_list": [
    {"server_id": "a", "host_ip": "10.77.0.1",
     "device": [{"device_id": 0, "rank_id": 0}, {"device_id": 1, "rank_id": 1}]},
    {"server_id": "b", "device": [{"device_id": 0, "rank_id": 2}, {"device_id": 1, "rank_id": 3}]}]})";
  expect_tcp_between_hosts(run_timing({"rank-table", table}, nothing));
  {
    std::ofstream file(table);
    file << R"({"version": "2.0", "status": "completed", "rank_count": 4, "rank_list": [)";
    for (int rank = 0; rank < 4; ++rank) {
      file
          << R"({"rank_id": )" << rank << R"(, "local_id": )" << rank % 2 << R"(, "device_id": )"
          << rank % 2 << R"(, "level_list": [{"net_layer": 0, "net_instance_id": )" << rank / 2
          << R"(}, {"net_layer": 3, "net_instance_id": "all", "net_type": "CLOS", "rank_addr_list": )"
          << R"([{"addr_type": "IPV6", "addr": ")" << TwoHosts::address6(rank / 2)
          << (rank < 3 ? R"("}]}]},)" : R"("}]}]}]})");
    }
  }
  expect_tcp_between_hosts(run_timing({"rank-table", table}, nothing));
}

TEST_F(Hccl, AProfileHasOnlyTheCallsBetweenStartAndStop) {
  const std::uint32_t device = 0;
  const aclprofConfig* config =
      aclprofCreateConfig(&device, 1, ACL_AICORE_PIPE_UTILIZATION, nullptr, ACL_PROF_HCCL_TRACE);
  EXPECT_TRUE(gave(aclprofStart(config), ACL_ERROR_INVALID_PARAM, "aclprofInit"));
  const std::string longer = folder.string() + "/not this";
  EXPECT_OK(aclprofInit(longer.c_str(), folder.string().size()));
  EXPECT_TRUE(
      gave(aclprofInit(longer.c_str(), longer.size()), ACL_ERROR_INVALID_PARAM, "Finalize"));
  const auto barrier = [](const Rank& rank) { rank.finish(HcclBarrier(rank.comm, rank.stream)); };
  on_each_rank(barrier);
  EXPECT_OK(aclprofStart(config));
  on_each_rank([](const Rank& rank) {
    EXPECT_EQ(HcclBroadcast(nullptr, 1, int32, 0, rank.comm, rank.stream), HCCL_E_PTR);
    rank.expect_working_all_reduce();
  });
  EXPECT_OK(aclprofStop(config));
  on_each_rank(barrier);
  EXPECT_EQ(aclprofStop(config), ACL_ERROR_INVALID_PARAM);
  EXPECT_OK(aclprofFinalize());
  EXPECT_OK(aclprofDestroyConfig(config));
  EXPECT_EQ(aclprofCreateConfig(nullptr, 1, ACL_AICORE_NONE, nullptr, 0), nullptr);
  EXPECT_EQ(count_in(folder / "trace.json", R"("name":"HcclAllReduce")"), ranks);
  EXPECT_EQ(count_in(folder / "trace.json", R"("name":"Hccl)"), ranks);
}

}  // namespace
}  // namespace plait::hccl_test
