// The benchmarks' reference and timing loop, against calls that the tests play themselves.

#include "apps/cli/measure/measure.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>
#include <vector>

namespace plait {
namespace {

constexpr std::size_t elements = 30'000;  // Several periods of the pattern.
constexpr std::size_t bytes = elements * sizeof(float);

std::span<float> floats(Buffer buffer) { return {static_cast<float*>(buffer.data), buffer.count}; }

/// One rank of three, with fp32 buffers.
struct Rank {
  Rank(Collective collective, int rank, Placement placement = Placement::apart, Op op = Op::sum)
      : workload{.collective = collective, .op = op, .rank = rank, .ranks = 3},
        trial(workload, pattern, arena, bytes, placement) {}

  Workload workload;
  Pattern pattern{workload};
  Arena arena = private_arena(bytes);
  Trial trial;
  std::span<float> input = floats(trial.input());
  std::span<float> output = floats(trial.output());
};

/// Gives `own` the sum of the inputs of `sources`.
void sum_into(const Rank& own, const std::vector<int>& sources) {
  std::ranges::fill(own.output, 0.0F);
  for (const int source : sources) {
    const Rank peer(Collective::all_reduce, source);
    std::ranges::transform(own.output, peer.input, own.output.begin(), std::plus{});
  }
}

/// A group of which only this rank runs.
struct PlayedGroup {
  std::function<void()> call;
  static void barrier() {}
  static double maximum(double value) { return value; }
  static double total(double /*value*/) { return 0; }
  void with_call(const Trial& /*trial*/, auto use) { use(call); }
};

TEST(Reference, AcceptsASumInAnyOrder) {
  const Rank own(Collective::all_reduce, 1);
  sum_into(own, {0, 1, 2});
  EXPECT_EQ(own.trial.count_wrong(), 0);
  sum_into(own, {2, 0, 1});
  EXPECT_EQ(own.trial.count_wrong(), 0);
}

TEST(Reference, CatchesAnOutputThatWasNotWritten) {
  EXPECT_EQ(Rank(Collective::all_reduce, 0).trial.count_wrong(), elements);
  EXPECT_GT(Rank(Collective::all_reduce, 0, Placement::in_place).trial.count_wrong(),
            elements * 99 / 100);
}

TEST(Reference, CatchesOneWrongBitAndAChangedInput) {
  const Rank own(Collective::all_reduce, 0);
  sum_into(own, {0, 1, 2});
  own.output.back() = std::nextafter(own.output.back(), INFINITY);
  EXPECT_EQ(own.trial.count_wrong(), 1);
  own.input.front() += 1;
  EXPECT_EQ(own.trial.count_wrong(), 2);
}

TEST(Reference, CatchesARankThatIsMissingOrCountedTwice) {
  const Rank own(Collective::all_reduce, 0);
  sum_into(own, {0, 1});
  EXPECT_EQ(own.trial.count_wrong(), elements);
  sum_into(own, {0, 1, 1});
  EXPECT_GT(own.trial.count_wrong(), elements * 99 / 100);
}

TEST(Reference, CatchesDataInTheWrongPlace) {
  const Rank own(Collective::all_gather, 0);
  const auto gather = [&](const std::vector<int>& order) {
    auto next = own.output.begin();
    for (const int source : order) {
      const Rank peer(Collective::all_gather, source);
      next = std::ranges::copy(peer.input, next).out;
    }
    return own.trial.count_wrong();
  };
  EXPECT_EQ(gather({0, 2, 1}), elements / 3 * 2);
  EXPECT_EQ(gather({0, 1, 2}), 0);
  std::copy_n(own.output.begin(), 4096, own.output.begin() + 4096);
  EXPECT_EQ(own.trial.count_wrong(), 4096);
}

TEST(Reference, GivesTheUnevenFormsUnevenBlocks) {
  const Workload workload{.collective = Collective::all_gather_v, .ranks = 3};
  EXPECT_THAT(lay_out(workload, 61, false).blocks, testing::ElementsAre(10, 20, 31));
}

TEST(Measure, ReportsAValueThatGoesWrongAfterTheFirstCall) {
  const Rank own(Collective::all_reduce, 0);
  int calls = 0;
  PlayedGroup group{[&] {
    sum_into(own, {0, 1, 2});
    if (++calls > 1) own.output[5] += 1;
  }};
  EXPECT_EQ(measure(group, own.trial, {.calls = 2}).wrong, 1);
}

TEST(Measure, KeepsRepeatedInPlaceCallsInRange) {
  for (const Op op : {Op::sum, Op::prod}) {
    const Rank own(Collective::all_reduce, 0, Placement::in_place, op);
    bool normal = true;
    PlayedGroup group{[&] {
      for (float& value : own.output.first(500)) {
        value *= op == Op::sum ? 3 : value * value;
        normal = normal && std::isnormal(value);
      }
    }};
    measure(group, own.trial, {.batches = 1, .calls = 300});
    EXPECT_TRUE(normal);
  }
}

TEST(Measure, MakesExactlyTheCallsThatAreAskedFor) {
  std::vector<std::size_t> batches;
  sample_batches({.batches = 3, .calls = 11}, [&](std::size_t calls) {
    batches.push_back(calls);
    return 1.0;
  });
  EXPECT_THAT(batches, testing::ElementsAre(3, 4, 4));
}

TEST(Measure, FindsTheBatchLengthDespiteAStall) {
  std::vector<std::size_t> batches;
  const auto samples = sample_batches({.batch_us = 1000}, [&](std::size_t calls) {
    batches.push_back(calls);
    return batches.size() == 1 ? 50'000 : static_cast<double>(calls) / 4;
  });
  EXPECT_THAT(samples, testing::Each(0.25));
  EXPECT_THAT(batches.back(), testing::AllOf(testing::Gt(2000), testing::Le(4000)));
}

}  // namespace
}  // namespace plait
