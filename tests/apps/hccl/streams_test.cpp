// Events, queued copies and the default streams.

#include <chrono>
#include <numeric>

#include "tests/apps/hccl/fixture.hpp"

namespace plait::hccl_test {
namespace {

using namespace std::chrono_literals;

class HcclStreams : public Hccl {
 protected:
  HcclStreams() {
    for (aclrtStream* stream : {&one, &other}) EXPECT_OK(aclrtCreateStream(stream));
    for (aclrtEvent* event : {&start, &end}) EXPECT_OK(aclrtCreateEvent(event));
    EXPECT_OK(aclrtCreateEventWithFlag(&gate, ACL_EVENT_SYNC));
  }

  ~HcclStreams() override {
    for (aclrtEvent event : {start, end, gate}) aclrtDestroyEvent(event);
    for (aclrtStream stream : {one, other}) EXPECT_OK(aclrtDestroyStream(stream));
  }

  static void copy(std::int32_t* to, const std::int32_t* from, aclrtStream on,
                   std::size_t count = 1) {
    EXPECT_OK(aclrtMemcpyAsync(to, 4 * count, from, 4 * count, ACL_MEMCPY_HOST_TO_HOST, on));
  }

  aclrtStream one = nullptr;
  aclrtStream other = nullptr;
  aclrtEvent start = nullptr;
  aclrtEvent end = nullptr;
  aclrtEvent gate = nullptr;
};

TEST_F(HcclStreams, AWaitForASyncEventHoldsItsStreamUntilTheNextRecordEachTime) {
  for (std::int32_t round = 1; round <= 3; ++round) {
    std::int32_t source = untouched;
    std::int32_t copied = 0;
    float milliseconds = 0;
    EXPECT_OK(aclrtRecordEvent(start, one));
    EXPECT_OK(aclrtSynchronizeEvent(start));
    EXPECT_OK(aclrtStreamWaitEvent(one, gate));
    EXPECT_OK(aclrtResetEvent(gate, one));
    copy(&copied, &source, one);
    EXPECT_OK(aclrtRecordEvent(end, one));
    std::this_thread::sleep_for(20ms);
    EXPECT_TRUE(gave(aclrtEventElapsedTime(&milliseconds, start, end), ACL_ERROR_INVALID_PARAM,
                     "end event has not completed"));
    copy(&source, &round, other);
    EXPECT_OK(aclrtRecordEvent(gate, other));
    EXPECT_OK(aclrtSynchronizeEvent(end));
    EXPECT_EQ(copied, round);
    EXPECT_OK(aclrtEventElapsedTime(&milliseconds, start, end));
    EXPECT_THAT(milliseconds, testing::AllOf(testing::Ge(20), testing::Lt(20'000)));
  }
}

TEST_F(HcclStreams, EachWaitOfALoopThatRunsAheadHasItsOwnRecord) {
  const Values inputs = input_of(0, 50);
  Values outputs(inputs.size());
  std::int32_t slot = 0;
  EXPECT_OK(aclrtStreamWaitEvent(one, gate));
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    copy(&slot, &inputs[i], one);
    EXPECT_OK(aclrtRecordEvent(start, one));
    EXPECT_OK(aclrtStreamWaitEvent(other, start));
    EXPECT_OK(aclrtResetEvent(start, other));
    copy(&outputs[i], &slot, other);
    EXPECT_OK(aclrtRecordEvent(end, other));
    EXPECT_OK(aclrtStreamWaitEvent(one, end));
  }
  EXPECT_OK(aclrtRecordEvent(gate, nullptr));
  EXPECT_OK(aclrtSynchronizeStream(one));
  EXPECT_EQ(outputs, inputs);
}

TEST_F(HcclStreams, WaitsThatComeBeforeTheirRecordsTakeOneEach) {
  std::int32_t source = untouched;
  std::int32_t copied = 0;
  for (int round = 0; round < 2; ++round) {
    EXPECT_OK(aclrtStreamWaitEvent(one, gate));
    EXPECT_OK(aclrtResetEvent(gate, one));
  }
  copy(&copied, &source, one);
  EXPECT_OK(aclrtRecordEvent(gate, other));
  std::this_thread::sleep_for(20ms);
  source = 1;
  EXPECT_OK(aclrtRecordEvent(gate, other));
  EXPECT_OK(aclrtSynchronizeStream(one));
  EXPECT_EQ(copied, 1);
}

TEST_F(HcclStreams, AnEventWithNoRecordHoldsNothingUnlessItIsForSync) {
  float milliseconds = 0;
  EXPECT_OK(aclrtStreamWaitEvent(one, start));
  EXPECT_OK(aclrtSynchronizeStream(one));
  EXPECT_OK(aclrtSynchronizeEvent(gate));
  EXPECT_TRUE(gave(aclrtEventElapsedTime(&milliseconds, start, end), ACL_ERROR_INVALID_PARAM,
                   "start event has not been recorded"));
  EXPECT_OK(aclrtStreamWaitEvent(one, gate));
  EXPECT_OK(aclrtDestroyEvent(gate));
  EXPECT_TRUE(gave(aclrtSynchronizeStream(one), ACL_ERROR_FAILURE, "never came"));
  EXPECT_TRUE(gave(aclrtRecordEvent(gate, one), ACL_ERROR_INVALID_PARAM, "destroyed"));
  EXPECT_TRUE(gave(aclrtCreateEventWithFlag(&gate, 4), ACL_ERROR_INVALID_PARAM, "0x4"));
}

TEST_F(HcclStreams, AFailureReachesAllThatWaitForItsEvent) {
  join_all();
  std::int32_t kept = untouched;
  const std::int32_t source = 1;
  EXPECT_OK(aclrtSetStreamFailureMode(one, ACL_STOP_ON_FAILURE));
  EXPECT_EQ(aclrtSetStreamFailureMode(one, 2), ACL_ERROR_INVALID_PARAM);
  EXPECT_OK(aclrtStreamWaitEvent(other, gate));
  copy(&kept, &source, other);
  EXPECT_OK(HcclBarrier(world[0].comm, one));
  EXPECT_OK(aclrtRecordEvent(gate, one));
  EXPECT_OK(HcclCommDestroy(world[0].comm));
  EXPECT_TRUE(gave(aclrtSynchronizeEvent(gate), ACL_ERROR_FAILURE, "destroyed"));
  for (aclrtStream stream : {one, other})
    EXPECT_TRUE(gave(aclrtSynchronizeStream(stream), ACL_ERROR_FAILURE, "destroyed"));
  EXPECT_EQ(kept, untouched);
}

TEST_F(HcclStreams, AQueuedCopyOfSeveralPiecesIsWhole) {
  Values source((std::size_t{9} << 18U) + 1);
  std::iota(source.begin(), source.end(), 0);
  Values copied(source.size() + 1, untouched);
  copy(copied.data(), source.data(), one, source.size());
  EXPECT_OK(aclrtSynchronizeStream(one));
  source.push_back(untouched);
  EXPECT_TRUE(copied == source);
  EXPECT_TRUE(gave(aclrtMemcpyAsync(&copied[1], 8, copied.data(), 8, ACL_MEMCPY_HOST_TO_HOST, one),
                   ACL_ERROR_INVALID_PARAM, "overlap"));
}

TEST_F(Hccl, EachDeviceHasADefaultStreamThatFinalizeWaitsFor) {
  join_all();
  std::array<Values, ranks> values;
  for (const auto& [id, comm, stream] : world) {
    values[id] = input_of(id, 10);
    EXPECT_OK(aclrtSetDevice(ranks - 1 - id));
    EXPECT_OK(HcclAllReduce(values[id].data(), values[id].data(), 10, int32, sum, comm, nullptr));
  }
  EXPECT_OK(aclrtSynchronizeStream(nullptr));
  EXPECT_EQ(values[2], sum_of_inputs(10));
  EXPECT_OK(aclrtResetDevice(1));
  EXPECT_EQ(values[1], sum_of_inputs(10));
  EXPECT_EQ(aclrtDestroyStream(nullptr), ACL_ERROR_INVALID_PARAM);
  EXPECT_OK(aclFinalize());
  EXPECT_EQ(values[0], sum_of_inputs(10));
}

}  // namespace
}  // namespace plait::hccl_test
