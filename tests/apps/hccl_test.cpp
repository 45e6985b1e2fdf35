#include "hccl/hccl.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <functional>
#include <set>
#include <span>
#include <thread>
#include <vector>

#include "tests/apps/scratch_folder.hpp"
#include "tests/support/process.hpp"

namespace plait {
namespace {

using testing::HasSubstr;
using Values = std::vector<std::int32_t>;

constexpr std::uint32_t ranks = 3;
constexpr HcclDataType int32 = HCCL_DATA_TYPE_INT32;
constexpr HcclReduceOp sum = HCCL_REDUCE_SUM;
constexpr std::int32_t untouched = -1;
using Counts = std::array<std::uint64_t, ranks>;

/// Elements `first` and on of a rank's input.
Values input_of(std::size_t rank, std::size_t count, std::size_t first = 0) {
  Values values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = ((rank + 1) * 1000) + first + i;
  return values;
}

Values sum_of_inputs(std::size_t count, std::size_t first = 0) {
  Values sums(count);
  for (std::size_t rank = 0; rank < ranks; ++rank)
    std::ranges::transform(sums, input_of(rank, count, first), sums.begin(), std::plus());
  return sums;
}

void place(const Values& block, Values& whole, std::size_t first) {
  std::ranges::copy(block, whole.begin() + first);
}

/// Whether a call failed with this code, and a message that holds `text`.
testing::AssertionResult gave(int result, int code, std::string_view text) {
  const std::string_view message = aclGetRecentErrMsg();
  return testing::AssertionResult(result == code && message.find(text) != std::string_view::npos)
         << "it gave " << result << ": " << message;
}

HcclResult async_error(HcclComm comm) {
  HcclResult error = HCCL_E_AGAIN;
  EXPECT_EQ(HcclGetCommAsyncError(comm, &error), HCCL_SUCCESS);
  return error;
}

void on_threads(const std::function<void(std::uint32_t)>& body) {
  std::array<std::jthread, ranks> threads;
  for (std::uint32_t rank = 0; rank < ranks; ++rank) threads[rank] = std::jthread(body, rank);
}

struct Rank {
  void finish(HcclResult queued) const {
    EXPECT_EQ(queued, HCCL_SUCCESS) << aclGetRecentErrMsg();
    EXPECT_EQ(aclrtSynchronizeStream(stream), ACL_SUCCESS) << aclGetRecentErrMsg();
  }

  void expect_working_all_reduce() const {
    Values values = input_of(id, 10);
    finish(HcclAllReduce(values.data(), values.data(), 10, int32, sum, comm, stream));
    EXPECT_EQ(values, sum_of_inputs(10));
  }

  std::uint32_t id = 0;
  HcclComm comm = nullptr;
  aclrtStream stream = nullptr;
};

class Hccl : public ScratchFolder {
 protected:
  Hccl() {
    set("PLAIT_SOCKET_IFNAME", "=lo");
    set("PLAIT_EXEC_TIMEOUT", "60");
    EXPECT_EQ(aclInit(nullptr), ACL_SUCCESS);
  }

  ~Hccl() override {
    // A test may have destroyed some already.
    for (const Rank& rank : world) {
      HcclCommDestroy(rank.comm);
      aclrtDestroyStream(rank.stream);
    }
    EXPECT_EQ(aclFinalize(), ACL_SUCCESS);
    for (const char* name : variables_) unsetenv(name);
  }

  void set(const char* name, const std::string& value) {
    setenv(name, value.c_str(), 1);
    variables_.push_back(name);
  }

  Rank& seat(std::uint32_t id, HcclComm comm) {
    world[id] = {id, comm};
    EXPECT_EQ(aclrtCreateStream(&world[id].stream), ACL_SUCCESS);
    return world[id];
  }

  void join_all() {
    const std::array<std::int32_t, ranks> devices{5, 0, 7};
    std::array<HcclComm, ranks> comms{};
    ASSERT_EQ(HcclCommInitAll(ranks, devices.data(), comms.data()), HCCL_SUCCESS);
    for (std::uint32_t id = 0; id < ranks; ++id) seat(id, comms[id]);
  }

  Rank& join(std::uint32_t size, const HcclRootInfo& info, std::uint32_t id) {
    HcclComm comm = nullptr;
    EXPECT_EQ(HcclCommInitRootInfo(size, &info, id, &comm), HCCL_SUCCESS) << aclGetRecentErrMsg();
    return seat(id, comm);
  }

  void on_each_rank(const std::function<void(const Rank&)>& body) {
    if (world[0].comm == nullptr) join_all();
    on_threads([&](std::uint32_t id) { body(world[id]); });
  }

  std::array<Rank, ranks> world;

 private:
  std::vector<const char*> variables_;
};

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

TEST_F(Hccl, OneThreadDrivesAllRanksOnDeviceMemory) {
  constexpr std::size_t count = 200'000;
  constexpr std::size_t bytes = count * sizeof(std::int32_t);
  join_all();
  std::array<void*, ranks> memory{};
  for (const auto& [id, comm, stream] : world) {
    ASSERT_EQ(aclrtMalloc(&memory[id], bytes, ACL_MEM_MALLOC_HUGE_ONLY), ACL_SUCCESS);
    const Values input = input_of(id, count);
    EXPECT_EQ(aclrtMemcpy(memory[id], bytes, input.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE), 0);
    EXPECT_EQ(HcclAllReduce(memory[id], memory[id], count, int32, sum, comm, stream), HCCL_SUCCESS);
  }
  for (const auto& [id, comm, stream] : world) {
    Values output(count);
    EXPECT_EQ(aclrtSynchronizeStream(stream), ACL_SUCCESS);
    EXPECT_EQ(aclrtMemcpy(output.data(), bytes, memory[id], bytes, ACL_MEMCPY_DEVICE_TO_HOST), 0);
    EXPECT_EQ(output, sum_of_inputs(count));
    EXPECT_EQ(aclrtFree(memory[id]), ACL_SUCCESS);
    EXPECT_EQ(async_error(comm), HCCL_SUCCESS);
  }
}

/// The ranks give -2, 1 and 3 in turn, so that signs matter. `encode` makes an element of a number.
template <class T>
void expect_reductions(
    const Rank& rank, HcclDataType type,
    T (*encode)(int) = [](int n) { return static_cast<T>(n); }) {
  const std::array numbers{encode(-2), encode(1), encode(3)};
  const std::array input{numbers[rank.id], numbers[(rank.id + 1) % ranks]};
  const bool wraps = type == HCCL_DATA_TYPE_UINT64 ||
                     (type >= HCCL_DATA_TYPE_UINT8 && type <= HCCL_DATA_TYPE_UINT32);
  for (const auto& [op, result] : {std::pair{sum, 2},
                                   {HCCL_REDUCE_PROD, -6},
                                   {HCCL_REDUCE_MAX, wraps ? -2 : 3},
                                   {HCCL_REDUCE_MIN, wraps ? 1 : -2}}) {
    std::array<T, 3> output{};
    rank.finish(HcclAllReduce(input.data(), output.data(), 2, type, op, rank.comm, rank.stream));
    EXPECT_EQ(output, (std::array{encode(result), encode(result), T()})) << type << ", " << op;
  }
}

TEST_F(Hccl, ReducesEveryTypeWithEveryOperation) {
  on_each_rank([](const Rank& rank) {
    expect_reductions<std::int8_t>(rank, HCCL_DATA_TYPE_INT8);
    expect_reductions<std::int16_t>(rank, HCCL_DATA_TYPE_INT16);
    expect_reductions<std::int32_t>(rank, HCCL_DATA_TYPE_INT32);
    expect_reductions<std::int64_t>(rank, HCCL_DATA_TYPE_INT64);
    expect_reductions<std::uint8_t>(rank, HCCL_DATA_TYPE_UINT8);
    expect_reductions<std::uint16_t>(rank, HCCL_DATA_TYPE_UINT16);
    expect_reductions<std::uint32_t>(rank, HCCL_DATA_TYPE_UINT32);
    expect_reductions<std::uint64_t>(rank, HCCL_DATA_TYPE_UINT64);
    expect_reductions<float>(rank, HCCL_DATA_TYPE_FP32);
    expect_reductions<double>(rank, HCCL_DATA_TYPE_FP64);
    expect_reductions<std::uint16_t>(rank, HCCL_DATA_TYPE_BFP16, [](int n) -> std::uint16_t {
      return std::bit_cast<std::uint32_t>(static_cast<float>(n)) >> 16U;
    });
    expect_reductions<std::uint16_t>(rank, HCCL_DATA_TYPE_FP16, [](int n) -> std::uint16_t {
      const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(std::abs(n)));
      return (n < 0 ? 0x8000U : 0U) | ((bits >> 13U) - ((127U - 15U) << 10U));
    });
  });
}

TEST_F(Hccl, RootedCallsNeedTheRootsBufferOnlyThere) {
  on_each_rank([](const Rank& rank) {
    const auto [id, comm, stream] = rank;
    Values values = input_of(id, 5);
    rank.finish(HcclBroadcast(values.data(), 5, int32, 2, comm, stream));
    EXPECT_EQ(values, input_of(2, 5));

    const Values input = input_of(id, 5 * ranks);
    rank.finish(HcclReduce(input.data(), id == 1 ? values.data() : nullptr, 5, int32, sum, 1, comm,
                           stream));
    EXPECT_EQ(values, id == 1 ? sum_of_inputs(5) : input_of(2, 5));

    rank.finish(
        HcclScatter(id == 1 ? input.data() : nullptr, values.data(), 5, int32, 1, comm, stream));
    EXPECT_EQ(values, input_of(1, 5, 5 * id));
  });
}

TEST_F(Hccl, EvenBlocksGoInRankOrder) {
  on_each_rank([](const Rank& rank) {
    const auto [id, comm, stream] = rank;
    const Values input = input_of(id, 4 * ranks);
    Values reduced(4);
    Values gathered(4 * ranks);
    Values exchanged(4 * ranks);
    EXPECT_EQ(HcclReduceScatter(input.data(), reduced.data(), 4, int32, sum, comm, stream), 0);
    EXPECT_EQ(HcclAllGather(reduced.data(), gathered.data(), 4, int32, comm, stream), 0);
    rank.finish(HcclAlltoAll(input.data(), 4, int32, exchanged.data(), 4, int32, comm, stream));
    EXPECT_EQ(reduced, sum_of_inputs(4, 4 * id));
    EXPECT_EQ(gathered, sum_of_inputs(4 * ranks));
    Values expected(4 * ranks);
    for (std::size_t peer = 0; peer < ranks; ++peer)
      place(input_of(peer, 4, 4 * id), expected, 4 * peer);
    EXPECT_EQ(exchanged, expected);
  });
}

TEST_F(Hccl, UnevenBlocksLieAtTheirDisplacements) {
  on_each_rank([](const Rank& rank) {
    const auto [id, comm, stream] = rank;
    const Counts counts{3, 0, 5};
    const Counts displs{8, 4, 1};
    const Values input = input_of(id, 12);
    Values reduced(counts[id]);
    rank.finish(HcclReduceScatterV(input.data(), counts.data(), displs.data(), reduced.data(),
                                   counts[id], int32, sum, comm, stream));
    EXPECT_EQ(reduced, sum_of_inputs(counts[id], displs[id]));

    Values gathered(12, untouched);
    Values expected = gathered;
    rank.finish(HcclAllGatherV(input.data(), counts[id], gathered.data(), counts.data(),
                               displs.data(), int32, comm, stream));
    for (std::size_t peer = 0; peer < ranks; ++peer)
      place(input_of(peer, counts[peer]), expected, displs[peer]);
    EXPECT_EQ(gathered, expected);
  });
}

TEST_F(Hccl, ExchangesUnevenBlocks) {
  on_each_rank([](const Rank& rank) {
    const auto [id, comm, stream] = rank;
    const std::array<Counts, ranks> matrix{{{1, 2, 3}, {4, 0, 1}, {0, 3, 2}}};
    const Counts column{matrix[0][id], matrix[1][id], matrix[2][id]};
    const Counts from{0, 5, 10};
    const Counts to{11, 6, 1};
    const Values input = input_of(id, 15);
    Values spread(15, untouched);
    Values packed = spread;
    Values expected_spread = spread;
    Values expected_packed = spread;
    std::size_t filled = 0;
    for (std::size_t peer = 0; peer < ranks; ++peer) {
      const Counts packed_from{0, matrix[peer][0], matrix[peer][0] + matrix[peer][1]};
      place(input_of(peer, column[peer], from[id]), expected_spread, to[peer]);
      place(input_of(peer, column[peer], packed_from[id]), expected_packed, filled);
      filled += column[peer];
    }
    rank.finish(HcclAlltoAllV(input.data(), matrix[id].data(), from.data(), int32, spread.data(),
                              column.data(), to.data(), int32, comm, stream));
    rank.finish(HcclAlltoAllVC(input.data(), &matrix, int32, packed.data(), int32, comm, stream));
    EXPECT_EQ(spread, expected_spread);
    EXPECT_EQ(packed, expected_packed);
  });
}

TEST_F(Hccl, MessagesPassRoundARing) {
  on_each_rank([](const Rank& rank) {
    const auto [id, comm, stream] = rank;
    const std::uint32_t right = (id + 1) % ranks;
    const std::uint32_t left = (id + ranks - 1) % ranks;
    constexpr std::size_t large = 100'000;
    Values sent = input_of(id, large);
    Values received(7);
    EXPECT_EQ(HcclSend(sent.data(), 7, int32, right, comm, stream), HCCL_SUCCESS);
    rank.finish(HcclRecv(received.data(), 7, int32, left, comm, stream));
    EXPECT_EQ(received, input_of(left, 7));

    received.resize(large);
    const std::array<HcclSendRecvItem, 2> items{
        {{HCCL_SEND, sent.data(), large, int32, left},
         {HCCL_RECV, received.data(), large, int32, right}}};
    for (int round = 0; round < 2; ++round)
      rank.finish(HcclBatchSendRecv(items.data(), items.size(), comm, stream));
    EXPECT_EQ(received, input_of(right, large));
  });
}

TEST_F(Hccl, ABarrierThatARankMissesTimesOut) {
  set("PLAIT_EXEC_TIMEOUT", "1");
  join_all();
  EXPECT_EQ(HcclBarrier(world[0].comm, world[0].stream), HCCL_SUCCESS);
  EXPECT_EQ(HcclBarrier(world[1].comm, world[1].stream), HCCL_SUCCESS);
  EXPECT_TRUE(gave(aclrtSynchronizeStream(world[0].stream), ACL_ERROR_FAILURE, "rank 2"));
  EXPECT_TRUE(gave(async_error(world[0].comm), HCCL_E_TIMEOUT, "rank 2"));
  EXPECT_TRUE(gave(aclrtDestroyStream(world[1].stream), ACL_ERROR_FAILURE, "rank 2"));
}

TEST_F(Hccl, AMismatchEndsTheCommunicatorButNotTheStream) {
  HcclRootInfo info;
  ASSERT_EQ(HcclGetRootInfo(&info), HCCL_SUCCESS);
  on_each_rank([](const Rank& rank) {
    rank.expect_working_all_reduce();
    rank.finish(HcclBarrier(rank.comm, rank.stream));
  });
  Values values(6 * ranks);
  for (const auto& [id, comm, stream] : world) {
    void* own = &values[6 * id];
    EXPECT_EQ(HcclAllReduce(own, own, id == 2 ? 6 : 5, int32, sum, comm, stream), HCCL_SUCCESS);
  }
  on_each_rank([&](Rank rank) {
    EXPECT_TRUE(gave(aclrtSynchronizeStream(rank.stream), ACL_ERROR_FAILURE, "6 int32"));
    EXPECT_TRUE(gave(async_error(rank.comm), HCCL_E_PARA, "6 int32"));
    EXPECT_EQ(aclrtSynchronizeStream(rank.stream), ACL_SUCCESS);
    ASSERT_EQ(HcclCommInitRootInfo(ranks, &info, rank.id, &rank.comm), HCCL_SUCCESS);
    rank.expect_working_all_reduce();
    EXPECT_EQ(HcclCommDestroy(rank.comm), HCCL_SUCCESS);
  });
}

TEST_F(Hccl, DestroyingACommunicatorEndsAnotherThreadsWait) {
  join_all();
  const Rank& rank = world[0];
  EXPECT_EQ(HcclBarrier(rank.comm, rank.stream), HCCL_SUCCESS);
  const std::jthread waiter([&] {
    EXPECT_TRUE(gave(aclrtSynchronizeStream(rank.stream), ACL_ERROR_FAILURE, "destroyed"));
  });
  EXPECT_EQ(async_error(rank.comm), HCCL_SUCCESS);
  EXPECT_EQ(HcclCommDestroy(rank.comm), HCCL_SUCCESS);
}

TEST_F(Hccl, ARefusedCallHasNoEffect) {
  on_each_rank([](const Rank& rank) {
    const auto [id, comm, on] = rank;
    Values values(8);
    void* in = values.data();
    void* out = &values[4];
    const Counts ones{1, 1, 1};
    const Counts far{0, 1, UINT64_MAX};
    const auto refused = [](HcclResult result, const char* text, HcclResult code = HCCL_E_PARA) {
      EXPECT_TRUE(gave(result, code, text)) << text;
    };
    refused(HcclAllReduce(nullptr, out, 1, int32, sum, comm, on), "\"send\"", HCCL_E_PTR);
    refused(HcclAllGather(in, nullptr, 1, int32, comm, on), "\"recv\"", HCCL_E_PTR);
    refused(HcclAllGatherV(in, 1, out, &ones, nullptr, int32, comm, on), "displs", HCCL_E_PTR);
    refused(HcclAlltoAllVC(in, nullptr, int32, out, int32, comm, on), "matrix", HCCL_E_PTR);
    refused(HcclBatchSendRecv(nullptr, 1, comm, on), "items", HCCL_E_PTR);
    refused(HcclBarrier(nullptr, on), "HcclBarrier: the argument \"comm\"", HCCL_E_PTR);
    refused(HcclBarrier(comm, nullptr), "stream", HCCL_E_PTR);
    refused(HcclGetRankId(comm, nullptr), "rank", HCCL_E_PTR);
    refused(HcclGetRankSize(comm, nullptr), "ranks", HCCL_E_PTR);
    refused(HcclGetCommAsyncError(comm, nullptr), "error", HCCL_E_PTR);
    refused(HcclBroadcast(in, 1, HCCL_DATA_TYPE_RESERVED, 0, comm, on), "type is 255");
    refused(HcclBroadcast(in, 1, std::bit_cast<HcclDataType>(12), 0, comm, on), "type is 12");
    refused(HcclAllReduce(in, out, 1, int32, HCCL_REDUCE_RESERVED, comm, on), "operation is 255");
    refused(HcclReduce(in, out, 1, int32, sum, ranks, comm, on), "root is 3");
    refused(HcclRecv(out, 1, int32, UINT32_MAX, comm, on), "peer is 4294967295");
    refused(HcclAllReduce(in, out, 5, int32, sum, comm, on), "overlap");
    refused(HcclAlltoAll(in, 1, int32, out, 1, HCCL_DATA_TYPE_FP32, comm, on), "fp32");
    const std::uint64_t wraps = (UINT64_MAX / ranks) + 1;
    refused(HcclAlltoAll(in, wraps, int32, out, wraps, int32, comm, on), "no memory");
    refused(HcclAllGatherV(in, 1, out, &ones, &far, int32, comm, on), "no memory");
    std::array<HcclSendRecvItem, 2> items{
        {{HCCL_SEND, in, 1, int32, 0}, {HCCL_RECV, out, 1, int32, ranks}}};
    refused(HcclBatchSendRecv(items.data(), 2, comm, on), "item 1: the remoteRank is 3");
    std::memset(&items[0].sendRecvType, 1, sizeof(HcclSendRecvType));
    refused(HcclBatchSendRecv(items.data(), 2, comm, on), "item 0: the sendRecvType");

    rank.finish(HcclAllReduce(nullptr, nullptr, 0, int32, sum, comm, on));
    rank.finish(HcclBatchSendRecv(nullptr, 0, comm, on));
    rank.expect_working_all_reduce();
  });
}

TEST_F(Hccl, RefusesDestroyedAndForeignHandles) {
  join_all();
  const std::array old = world;
  for (const Rank& rank : old) {
    EXPECT_EQ(HcclCommDestroy(rank.comm), HCCL_SUCCESS);
    EXPECT_EQ(aclrtDestroyStream(rank.stream), ACL_SUCCESS);
  }
  join_all();
  const auto [id, comm, stream] = world[0];
  for (void* bad : {old[0].comm, stream, static_cast<void*>(this)}) {
    EXPECT_TRUE(gave(HcclBarrier(bad, stream), HCCL_E_PARA, "the comm 0x"));
    EXPECT_EQ(HcclCommDestroy(bad), HCCL_E_PARA);
  }
  for (void* bad : {old[0].stream, comm, static_cast<void*>(this)}) {
    EXPECT_TRUE(gave(HcclBarrier(comm, bad), HCCL_E_PARA, "the stream 0x"));
    EXPECT_EQ(aclrtSynchronizeStream(bad), ACL_ERROR_INVALID_PARAM);
    EXPECT_EQ(aclrtDestroyStream(bad), ACL_ERROR_INVALID_PARAM);
  }
  EXPECT_EQ(HcclCommDestroy(nullptr), HCCL_E_PTR);
  EXPECT_EQ(aclrtCreateStream(nullptr), ACL_ERROR_INVALID_PARAM);
  EXPECT_EQ(aclrtSynchronizeStream(nullptr), ACL_SUCCESS);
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
  EXPECT_EQ(aclrtResetDevice(15), ACL_SUCCESS);
  EXPECT_TRUE(gave(aclrtSetDevice(16), ACL_ERROR_INVALID_PARAM, "0 to 15"));
  EXPECT_EQ(aclrtResetDevice(-1), ACL_ERROR_INVALID_PARAM);
  EXPECT_EQ(aclrtGetDeviceCount(nullptr), ACL_ERROR_INVALID_PARAM);
  for (const char* bad : {"0", "2x", "99999999999"}) {
    set("PLAIT_DEVICES", bad);
    EXPECT_TRUE(gave(aclrtGetDeviceCount(&count), ACL_ERROR_INVALID_PARAM, "PLAIT_DEVICES"));
  }
}

TEST_F(Hccl, RefusesBadUsesOfMemory) {
  constexpr int invalid = ACL_ERROR_INVALID_PARAM;
  void* host = nullptr;
  EXPECT_EQ(aclrtMalloc(nullptr, 1, ACL_MEM_MALLOC_NORMAL_ONLY), invalid);
  EXPECT_EQ(aclrtMalloc(&host, 0, ACL_MEM_MALLOC_NORMAL_ONLY), invalid);
  EXPECT_EQ(aclrtMalloc(&host, 1, std::bit_cast<aclrtMemMallocPolicy>(3)), invalid);
  EXPECT_EQ(aclrtMalloc(&host, SIZE_MAX, ACL_MEM_MALLOC_HUGE_FIRST), ACL_ERROR_BAD_ALLOC);
  ASSERT_EQ(aclrtMallocHost(&host, 4), ACL_SUCCESS);
  EXPECT_TRUE(gave(aclrtMemcpy(host, 3, "abc", 4, ACL_MEMCPY_HOST_TO_HOST), invalid, "not fit"));
  EXPECT_STREQ(static_cast<char*>(host), "");
  EXPECT_EQ(aclrtMemcpy(host, 4, nullptr, 4, ACL_MEMCPY_DEVICE_TO_DEVICE), invalid);
  EXPECT_EQ(aclrtMemcpy(nullptr, 0, nullptr, 0, ACL_MEMCPY_HOST_TO_HOST), ACL_SUCCESS);
  EXPECT_TRUE(gave(aclrtFree(host), invalid, "not from aclrtMalloc,"));
  EXPECT_EQ(aclrtFreeHost(host), ACL_SUCCESS);
  EXPECT_EQ(aclrtFreeHost(host), invalid);
  EXPECT_EQ(aclrtFree(nullptr), invalid);
}

TEST_F(Hccl, EveryCodeHasATextOfItsOwn) {
  std::set<std::string> texts;
  for (int code = 0; code <= 22; ++code)
    texts.insert(HcclGetErrorString(std::bit_cast<HcclResult>(code)));
  EXPECT_EQ(texts.size(), 23);
  EXPECT_STREQ(HcclGetErrorString(HCCL_E_TIMEOUT), "timeout");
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

TEST_F(Hccl, TheExampleRunsAsCAndCppOnThreadsAndProcesses) {
  const char* compiler = std::getenv("PLAIT_COMPILER");
  const char* example = std::getenv("PLAIT_HCCL_EXAMPLE");
  ASSERT_TRUE(compiler != nullptr && example != nullptr) << "run this through meson test";
  const std::string program = folder / "example";
  for (const char* language : {"-xc\n-std=c99", "-xc++\n-std=c++11"}) {
    const ProcessResult built =
        Process(lines_of(std::string(compiler) + "\n" + language +
                         "\n-Wall\n-Wextra\n-pedantic\n-Werror\n-o" + program + "\n" + example))
            .finish();
    ASSERT_EQ(built.exit_code, 0) << built.errors;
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

}  // namespace
}  // namespace plait
