// Calls that fail, and those that are refused.

#include <bit>
#include <cstring>
#include <set>

#include "tests/apps/hccl/fixture.hpp"

namespace plait::hccl_test {
namespace {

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
    refused(HcclGetRankId(comm, nullptr), "rank", HCCL_E_PTR);
    refused(HcclGetRankSize(comm, nullptr), "ranks", HCCL_E_PTR);
    refused(HcclGetCommAsyncError(comm, nullptr), "error", HCCL_E_PTR);
    refused(HcclBroadcast(in, 1, HCCL_DATA_TYPE_RESERVED, 0, comm, on), "type is 255");
    refused(HcclBroadcast(in, 1, std::bit_cast<HcclDataType>(13), 0, comm, on), "type is 13");
    refused(HcclBroadcast(in, 1, HCCL_DATA_TYPE_INT128, 0, comm, on), "128", HCCL_E_NOT_SUPPORT);
    refused(HcclAllReduce(in, out, 1, HCCL_DATA_TYPE_HIF8, sum, comm, on), "not reduced",
            HCCL_E_NOT_SUPPORT);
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

TEST_F(Hccl, RefusesBadUsesOfMemory) {
  constexpr int invalid = ACL_ERROR_INVALID_PARAM;
  void* host = nullptr;
  EXPECT_EQ(aclrtMalloc(nullptr, 1, ACL_MEM_MALLOC_NORMAL_ONLY), invalid);
  EXPECT_EQ(aclrtMalloc(&host, 0, ACL_MEM_MALLOC_NORMAL_ONLY), invalid);
  EXPECT_EQ(aclrtMalloc(&host, 1, std::bit_cast<aclrtMemMallocPolicy>(3)), invalid);
  EXPECT_EQ(aclrtMalloc(&host, SIZE_MAX, ACL_MEM_MALLOC_HUGE_FIRST),
            ACL_ERROR_RT_MEMORY_ALLOCATION);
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

TEST_F(Hccl, FloatsCannotSaturate) {
  EXPECT_EQ(aclrtSetDeviceSatMode(ACL_RT_OVERFLOW_MODE_INFNAN), ACL_SUCCESS);
  EXPECT_EQ(aclrtSetDeviceSatMode(ACL_RT_OVERFLOW_MODE_SATURATION),
            ACL_ERROR_RT_FEATURE_NOT_SUPPORT);
  EXPECT_EQ(aclrtSetDeviceSatMode(ACL_RT_OVERFLOW_MODE_UNDEF), ACL_ERROR_INVALID_PARAM);
}

TEST_F(Hccl, EightBitFloatsMoveAndMustAgree) {
  on_each_rank([](const Rank& rank) {
    const std::array<std::uint8_t, 2> own{static_cast<std::uint8_t>(rank.id), 0xff};
    std::array<std::uint8_t, 2 * ranks> all{};
    rank.finish(HcclAllGather(&own, &all, 2, HCCL_DATA_TYPE_FP8E5M2, rank.comm, rank.stream));
    EXPECT_THAT(all, testing::ElementsAre(0, 0xff, 1, 0xff, 2, 0xff));
    rank.finish(HcclBarrier(rank.comm, rank.stream));
  });
  std::array<std::array<std::uint8_t, ranks>, ranks> gathered{};
  for (const auto& [id, comm, stream] : world) {
    const HcclDataType type = id == 0 ? HCCL_DATA_TYPE_FP8E4M3 : HCCL_DATA_TYPE_FP8E5M2;
    // A rank that calls after the others have found the mismatch is refused at once.
    HcclAllGather(&gathered[id][id], &gathered[id], 1, type, comm, stream);
  }
  EXPECT_TRUE(gave(aclrtSynchronizeStream(world[0].stream), ACL_ERROR_FAILURE, "float8_e4m3fn"));
  for (const Rank& rank : world) aclrtSynchronizeStream(rank.stream);
}

TEST_F(Hccl, EveryCodeHasATextOfItsOwn) {
  std::set<std::string> texts;
  for (int code = 0; code <= 22; ++code)
    texts.insert(HcclGetErrorString(std::bit_cast<HcclResult>(code)));
  EXPECT_EQ(texts.size(), 23);
  EXPECT_STREQ(HcclGetErrorString(HCCL_E_TIMEOUT), "timeout");
}

}  // namespace
}  // namespace plait::hccl_test
