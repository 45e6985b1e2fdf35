// What the calls compute.

#include <bit>

#include "tests/apps/hccl/fixture.hpp"

namespace plait::hccl_test {
namespace {

void place(const Values& block, Values& whole, std::size_t first) {
  std::ranges::copy(block, whole.begin() + first);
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

}  // namespace
}  // namespace plait::hccl_test
