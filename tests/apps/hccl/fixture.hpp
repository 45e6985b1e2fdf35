#pragma once

// Three ranks in this process, each with a communicator and a stream of HCCL's C API.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <functional>
#include <thread>
#include <vector>

#include "hccl/hccl.h"
#include "tests/support/scratch_folder.hpp"

namespace plait::hccl_test {

using Values = std::vector<std::int32_t>;

inline constexpr std::uint32_t ranks = 3;
inline constexpr HcclDataType int32 = HCCL_DATA_TYPE_INT32;
inline constexpr HcclReduceOp sum = HCCL_REDUCE_SUM;
inline constexpr std::int32_t untouched = -1;
using Counts = std::array<std::uint64_t, ranks>;

/// Elements `first` and on of a rank's input.
inline Values input_of(std::size_t rank, std::size_t count, std::size_t first = 0) {
  Values values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = ((rank + 1) * 1000) + first + i;
  return values;
}

inline Values sum_of_inputs(std::size_t count, std::size_t first = 0) {
  Values sums(count);
  for (std::size_t rank = 0; rank < ranks; ++rank)
    std::ranges::transform(sums, input_of(rank, count, first), sums.begin(), std::plus());
  return sums;
}

/// Whether a call failed with this code, and a message that holds `text`.
inline testing::AssertionResult gave(int result, int code, std::string_view text) {
  const std::string_view message = aclGetRecentErrMsg();
  return testing::AssertionResult(result == code && message.find(text) != std::string_view::npos)
         << "it gave " << result << ": " << message;
}

/// For the functions of both kinds, which give 0 for success.
#define EXPECT_OK(call) EXPECT_EQ(static_cast<int>(call), 0) << aclGetRecentErrMsg()

inline HcclResult async_error(HcclComm comm) {
  HcclResult error = HCCL_E_AGAIN;
  EXPECT_EQ(HcclGetCommAsyncError(comm, &error), HCCL_SUCCESS);
  return error;
}

inline void on_threads(const std::function<void(std::uint32_t)>& body) {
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

}  // namespace plait::hccl_test
