// Joining and leaving.

#include <sys/wait.h>
#include <unistd.h>
#include <cstdio>
#include <fstream>
#include <span>

#include "tests/apps/hccl/fixture.hpp"

namespace plait::hccl_test {
namespace {

using testing::HasSubstr;

TEST_F(Hccl, RanksMeetThroughARootInfo) {
  HcclRootInfo info;
  ASSERT_EQ(HcclGetRootInfo(&info), HCCL_SUCCESS);
  EXPECT_THAT(info.internal, HasSubstr("tcp:127.0.0.1:"));
  on_threads([&](std::uint32_t id) {
    const Rank& rank = join(ranks, info, id);
    std::array<std::uint32_t, 2> answers{};
    EXPECT_EQ(HcclGetRankId(rank.comm, &answers[0]), HCCL_SUCCESS);
    EXPECT_EQ(HcclGetRankSize(rank.comm, &answers[1]), HCCL_SUCCESS);
    EXPECT_EQ(answers, (std::array{id, ranks}));
    rank.expect_working_all_reduce();
  });
}

TEST_F(Hccl, RanksMeetThroughARankTable) {
  const std::string table = folder / "table.json";
  set("PLAIT_ROOT", "unix:plait-hccl-test-" + std::to_string(getpid()));
  HcclComm none = nullptr;
  EXPECT_TRUE(
      gave(HcclCommInitClusterInfo(table.c_str(), 0, &none), HCCL_E_OPEN_FILE_FAILURE, table));
  std::ofstream(table) << R"({"version": "1.0", "status": "initializing"})";
  EXPECT_TRUE(gave(HcclCommInitClusterInfo(table.c_str(), 0, &none), HCCL_E_PARA, "initializing"));
  std::ofstream(table) << R"({"version": "1.0", "status": "completed", "server_list": [
    {"server_id": "a", "host_ip": "127.0.0.1",
     "device": [{"device_id": "0", "rank_id": "0"}, {"device_id": "1", "rank_id": "2"}]},
    {"server_id": "b", "device": [{"device_id": "0", "rank_id": "1"}]}]})";
  EXPECT_TRUE(gave(HcclCommInitClusterInfo(table.c_str(), 3, &none), HCCL_E_PARA, "rank 3 of 3"));
  on_threads([&](std::uint32_t id) {
    HcclComm comm = nullptr;
    ASSERT_EQ(HcclCommInitClusterInfo(table.c_str(), id, &comm), HCCL_SUCCESS);
    seat(id, comm).expect_working_all_reduce();
  });
}

TEST_F(Hccl, RefusesBadWaysToJoin) {
  HcclRootInfo info;
  std::array<HcclComm, 2> comms{};
  HcclComm* comm = comms.data();
  std::ranges::fill(info.internal, 'x');
  EXPECT_TRUE(gave(HcclCommInitRootInfo(1, &info, 0, comm), HCCL_E_PARA, "HcclGetRootInfo"));
  ASSERT_EQ(HcclGetRootInfo(&info), HCCL_SUCCESS);
  EXPECT_TRUE(gave(HcclCommInitRootInfo(2, &info, 2, comm), HCCL_E_PARA, "no rank 2 of 2"));
  EXPECT_TRUE(gave(HcclCommInitRootInfo(UINT32_MAX, &info, 0, comm), HCCL_E_PARA, "4294967295"));
  EXPECT_EQ(HcclGetRootInfo(nullptr), HCCL_E_PTR);
  EXPECT_EQ(HcclCommInitRootInfo(1, nullptr, 0, comm), HCCL_E_PTR);
  EXPECT_EQ(HcclCommInitRootInfo(1, &info, 0, nullptr), HCCL_E_PTR);
  EXPECT_EQ(HcclCommInitClusterInfo(nullptr, 0, comm), HCCL_E_PTR);
  EXPECT_EQ(HcclCommInitAll(2, nullptr, comm), HCCL_E_PTR);
  EXPECT_TRUE(gave(HcclCommInitAll(0, Values{0}.data(), comm), HCCL_E_PARA, "no devices"));
  EXPECT_TRUE(gave(HcclCommInitAll(2, Values{1, 1}.data(), comm), HCCL_E_PARA, "twice"));
  EXPECT_TRUE(gave(HcclCommInitAll(2, Values{1, 8}.data(), comm), HCCL_E_PARA, "no device 8"));
  set("HCCL_ALGO", "level0:knot");
  EXPECT_TRUE(gave(HcclCommInitAll(2, Values{0, 1}.data(), comm), HCCL_E_PARA, "HCCL_ALGO"));
  EXPECT_THAT(comms, testing::Each(nullptr));
}

TEST_F(Hccl, AVariableSetsTheDeviceCount) {
  std::uint32_t count = 0;
  EXPECT_EQ(aclrtGetDeviceCount(&count), ACL_SUCCESS);
  EXPECT_EQ(count, 8);
  set("PLAIT_DEVICES", "16");
  EXPECT_EQ(aclrtGetDeviceCount(&count), ACL_SUCCESS);
  EXPECT_EQ(count, 16);
  EXPECT_EQ(aclrtSetDevice(15), ACL_SUCCESS);
  std::int32_t device = -1;
  EXPECT_EQ(aclrtGetDevice(&device), ACL_SUCCESS);
  EXPECT_EQ(device, 15);
  std::jthread([&] { aclrtGetDevice(&device); }).join();
  EXPECT_EQ(device, 0);
  EXPECT_EQ(aclrtResetDevice(15), ACL_SUCCESS);
  EXPECT_EQ(aclrtSetDevice(0), ACL_SUCCESS);
  EXPECT_TRUE(gave(aclrtSetDevice(16), ACL_ERROR_INVALID_PARAM, "0 to 15"));
  EXPECT_EQ(aclrtResetDevice(-1), ACL_ERROR_INVALID_PARAM);
  EXPECT_EQ(aclrtGetDeviceCount(nullptr), ACL_ERROR_INVALID_PARAM);
  for (const char* bad : {"0", "2x", "99999999999"}) {
    set("PLAIT_DEVICES", bad);
    EXPECT_TRUE(gave(aclrtGetDeviceCount(&count), ACL_ERROR_INVALID_PARAM, "PLAIT_DEVICES"));
  }
}

TEST_F(Hccl, VariablesChooseTheAddressInOrderAndABadOneIsNamed) {
  unsetenv("PLAIT_SOCKET_IFNAME");
  HcclRootInfo info;
  const auto choose = [&](const char* name, const char* bad, const char* good, const char* host) {
    set(name, bad);
    EXPECT_TRUE(gave(HcclGetRootInfo(&info), HCCL_E_PARA, std::string(name) + ": "));
    set(name, good);
    EXPECT_EQ(HcclGetRootInfo(&info), HCCL_SUCCESS);
    EXPECT_THAT(info.internal, HasSubstr(host));
  };
  choose("HCCL_SOCKET_IFNAME", "=l", "=absent,lo", "127.0.0.1:");
  choose("HCCL_IF_IP", "127.0.0.256", "127.0.0.2", "127.0.0.2:");
  choose("PLAIT_SOCKET_IFNAME", "absent", "lo", "127.0.0.1:");
  choose("PLAIT_IF_IP", "0.0.0.0", "127.0.0.3", "127.0.0.3:");
}

TEST_F(Hccl, WhatOutlivesFinalizeStillWorks) {
  join_all();
  EXPECT_EQ(aclFinalize(), ACL_SUCCESS);
  on_each_rank([](Rank rank) {
    ASSERT_EQ(aclrtCreateStream(&rank.stream), ACL_SUCCESS);
    rank.expect_working_all_reduce();
    EXPECT_EQ(aclrtDestroyStream(rank.stream), ACL_SUCCESS);
  });
}

/// Runs `body` in a forked child, and returns what waits for its exit code.
std::function<int()> in_child(const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    body();
    std::exit(testing::Test::HasFailure() ? 1 : 0);
  }
  return [child] {
    int status = -1;
    waitpid(child, &status, 0);
    return status;
  };
}

TEST_F(Hccl, ARankThatExitsWithoutCleaningUpHasNotDied) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  HcclRootInfo info;
  Values values = input_of(1, 4);
  const auto wait = in_child([&] {
    ASSERT_EQ(read(ends[0], &info, sizeof info), sizeof info);
    const Rank& rank = join(2, info, 1);
    rank.finish(HcclBarrier(rank.comm, rank.stream));
    rank.finish(HcclBroadcast(values.data(), 4, int32, 1, rank.comm, rank.stream));
  });
  EXPECT_EQ(HcclGetRootInfo(&info), HCCL_SUCCESS);
  EXPECT_EQ(write(ends[1], &info, sizeof info), sizeof info);
  for (const int end : ends) close(end);
  const Rank& rank = join(2, info, 0);
  rank.finish(HcclBarrier(rank.comm, rank.stream));
  EXPECT_EQ(wait(), 0);
  values.assign(4, untouched);
  rank.finish(HcclBroadcast(values.data(), 4, int32, 1, rank.comm, rank.stream));
  EXPECT_EQ(values, input_of(1, 4));
}

TEST_F(Hccl, ExitsWithCallsPending) {
  const auto wait = in_child([&] {
    join_all();
    for (const Rank& rank : std::span(world).first(2))
      EXPECT_EQ(HcclBarrier(rank.comm, rank.stream), HCCL_SUCCESS);
    std::thread(aclrtSynchronizeStream, world[0].stream).detach();
  });
  EXPECT_EQ(wait(), 0);
}

TEST_F(Hccl, ReportsTheDeathOfAChildThatInheritedTheRootInfo) {
  HcclRootInfo info;
  ASSERT_EQ(HcclGetRootInfo(&info), HCCL_SUCCESS);
  std::int32_t signal = 0;
  const auto wait = in_child([&] {
    const Rank& rank = join(2, info, 1);
    rank.finish(HcclRecv(&signal, 1, int32, 0, rank.comm, rank.stream));
    _exit(HasFailure() ? 1 : 0);
  });
  const Rank& rank = join(2, info, 0);
  EXPECT_EQ(HcclSend(&signal, 1, int32, 1, rank.comm, rank.stream), HCCL_SUCCESS);
  EXPECT_EQ(HcclRecv(&signal, 1, int32, 1, rank.comm, rank.stream), HCCL_SUCCESS);
  EXPECT_TRUE(gave(aclrtSynchronizeStream(rank.stream), ACL_ERROR_FAILURE, "lost rank 1"));
  EXPECT_TRUE(gave(async_error(rank.comm), HCCL_E_REMOTE, "lost rank 1"));
  EXPECT_EQ(wait(), 0);
}

}  // namespace
}  // namespace plait::hccl_test
