// aclrtMalloc on a device. The tests of CUDA build this file too.

#include "tests/apps/hccl/fixture.hpp"

#ifndef PLAIT_TESTED_DEVICE
#define PLAIT_TESTED_DEVICE "reference"
#endif

namespace plait::hccl_test {
namespace {

class HcclOnDevice : public Hccl {
 protected:
  HcclOnDevice() { set("PLAIT_HCCL_DEVICE", PLAIT_TESTED_DEVICE); }

  static std::int32_t* upload(const Values& values) {
    void* memory = nullptr;
    const std::size_t bytes = 4 * values.size();
    EXPECT_EQ(aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST), ACL_SUCCESS)
        << aclGetRecentErrMsg();
    EXPECT_EQ(aclrtMemcpy(memory, bytes, values.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE),
              ACL_SUCCESS);
    return static_cast<std::int32_t*>(memory);
  }

  static Values download(const std::int32_t* memory, std::size_t count) {
    Values values(count);
    EXPECT_EQ(aclrtMemcpy(values.data(), 4 * count, memory, 4 * count, ACL_MEMCPY_DEVICE_TO_HOST),
              ACL_SUCCESS);
    return values;
  }
};

TEST_F(HcclOnDevice, CallsTakeAnyPartOfItsMemory) {
  constexpr std::size_t count = 1001;
  on_each_rank([](const Rank& rank) {
    std::int32_t* memory = upload(input_of(rank.id, 2 * count));
    std::int32_t* back = memory + count;
    rank.finish(HcclAllReduce(back, back, count, int32, sum, rank.comm, rank.stream));
    EXPECT_EQ(download(back, count), sum_of_inputs(count, count));
    if (rank.id == 0) rank.finish(HcclSend(memory, count, int32, 1, rank.comm, rank.stream));
    if (rank.id == 1) rank.finish(HcclRecv(memory, count, int32, 0, rank.comm, rank.stream));
    EXPECT_EQ(download(memory, count), input_of(rank.id == 2 ? 2 : 0, count));
    rank.expect_working_all_reduce();
    EXPECT_EQ(aclrtFree(memory), ACL_SUCCESS);
  });
}

TEST_F(HcclOnDevice, QueuedCopiesKeepTheirPlaceAmongCalls) {
  constexpr std::size_t count = 1001;
  on_each_rank([](const Rank& rank) {
    std::int32_t* memory = upload(Values(count + 1, 7));
    EXPECT_EQ(aclrtMemset(memory + 1, 4 * count, 0xff, 4 * count), ACL_SUCCESS);
    EXPECT_THAT(download(memory, 2), testing::ElementsAre(7, -1));
    Values values = input_of(rank.id, count);
    const auto copy = [&](void* to, const void* from, aclrtMemcpyKind kind) {
      EXPECT_EQ(aclrtMemcpyAsync(to, 4 * count, from, 4 * count, kind, rank.stream), ACL_SUCCESS);
    };
    copy(memory, values.data(), ACL_MEMCPY_HOST_TO_DEVICE);
    EXPECT_EQ(HcclAllReduce(memory, memory, count, int32, sum, rank.comm, rank.stream),
              HCCL_SUCCESS);
    copy(values.data(), memory, ACL_MEMCPY_DEVICE_TO_HOST);
    rank.finish(HCCL_SUCCESS);
    EXPECT_EQ(values, sum_of_inputs(count));
    EXPECT_EQ(aclrtFree(memory), ACL_SUCCESS);
  });
}

TEST_F(HcclOnDevice, RefusesWhatTheDeviceCannotDo) {
  join_all();
  std::int32_t* memory = upload(Values(10));
  EXPECT_TRUE(gave(HcclBroadcast(memory + 1, 10, int32, 0, world[0].comm, world[0].stream),
                   HCCL_E_PARA, "an allocation of 40"));
  EXPECT_TRUE(gave(aclrtMemcpy(memory, 8, memory + 1, 8, ACL_MEMCPY_DEVICE_TO_DEVICE),
                   ACL_ERROR_INVALID_PARAM, "overlap"));
  EXPECT_EQ(aclrtFree(memory), ACL_SUCCESS);
  void* none = nullptr;
  EXPECT_TRUE(gave(aclrtMalloc(&none, std::size_t{1} << 50U, ACL_MEM_MALLOC_HUGE_FIRST),
                   ACL_ERROR_RT_MEMORY_ALLOCATION, "1125899906842624"));
}

}  // namespace
}  // namespace plait::hccl_test
