#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <random>

#include "apps/kit/component_test.hpp"
#include "components/graph_optimizer/graph_optimizer.hpp"
#include "components/graph_optimizer/split_search/search.hpp"
#include "interfaces/graph/split.hpp"
#include "interfaces/schemas/graph_optimizer.capnp.h"

namespace plait::kit {
namespace {

using namespace std::chrono_literals;

TEST(BucketCost, JoinsSamplesAndDropsADisturbedOne) {
  const BucketCost cost = BucketCost::through({{100, 2}, {200, 50}, {400, 6}, {800, 16}});
  for (const auto& [bytes, us] : {std::pair{0, 2}, {150, 4}, {300, 6}, {600, 11}, {1600, 32}}) {
    EXPECT_DOUBLE_EQ(cost.us_for(bytes), us);
    EXPECT_DOUBLE_EQ(cost.slowed(2, 7).us_for(bytes), (2 * us) + 7);
  }
}

/// A bit of `cuts` ends a bucket at its gradient.
double plain_exposed_us(const std::vector<Gradient>& gradients, unsigned cuts,
                        const BucketCost& cost) {
  double now_us = 0;
  double end_us = 0;
  double bytes = 0;
  for (std::size_t index = 0; index < gradients.size(); ++index) {
    if (index > 0) now_us += static_cast<double>(gradients[index].time.count()) / 1000;
    bytes += static_cast<double>(gradients[index].bytes);
    if ((cuts >> index & 1U) == 0) continue;
    end_us = std::max(end_us, now_us) + cost.us_for(std::exchange(bytes, 0));
  }
  return end_us - now_us;
}

TEST(BestSplit, IsThatOfBruteForceWithTheFewestBuckets) {
  for (unsigned seed = 0; seed < 1500; ++seed) {
    std::mt19937 dice(seed);
    const auto roll = [&](unsigned sides) { return static_cast<int>(dice() % sides); };
    // Round numbers make many ties.
    std::vector<Gradient> gradients(1 + roll(10));
    for (Gradient& gradient : gradients) {
      gradient = {.bytes = std::uint64_t{1000} * roll(9), .time = 1us * roll(1 + (seed % 12))};
    }
    const BucketCost cost =
        seed % 2 == 0
            ? BucketCost::linear(roll(4), 0.3 * (1 + roll(9)))
            : BucketCost::through(
                  {{1000, 1.0 * roll(3)}, {6000, 2.0 + roll(5)}, {20'000, 7.0 + roll(60)}});
    const unsigned last = 1U << (gradients.size() - 1);
    std::pair<std::int64_t, int> best{INT64_MAX, 0};
    const auto score = [&](unsigned cuts) {
      return std::pair<std::int64_t, int>(
          std::llround(plain_exposed_us(gradients, cuts, cost) * 1e6), std::popcount(cuts));
    };
    for (unsigned cuts = last; cuts < 2 * last; ++cuts) best = std::min(best, score(cuts));

    const Split split = best_split(gradients, cost);
    ASSERT_EQ(split, split_by_indices(gradients.size(), split));
    unsigned cuts = 0;
    for (const int index : split) cuts |= 1U << index;
    ASSERT_EQ(score(cuts), best) << "seed " << seed;
    const ScheduledBucket end = schedule_of(gradients, split, cost).back();
    ASSERT_NEAR(end.end_us - end.ready_us, best.first / 1e6, 1e-5);
  }
}

/// The optimizer has no peer here, since a search asks nobody.
class SplitRequests : public ComponentTest {
 public:
  SplitRequests() { start_own(add_graph_optimizer); }

  /// Three gradients of 1000 bytes come 10 us apart. A bucket takes 2 us, and 1 us for each of
  /// them.
  template <class Request, class Change>
  Answer ask_about_three(Change change) {
    return ask(Payload::make<Request>([&](auto request) {
      auto problem = request.initProblem();
      for (auto gradient : problem.initGradients(3)) {
        gradient.setBytes(1000);
        gradient.setTimeNs(10'000);
      }
      problem.initLinear().setLatencyUs(2);
      problem.getLinear().setBandwidthGbs(1);
      change(request);
    }));
  }

  static Split split_in(capnp::List<std::int32_t>::Reader list) {
    Split split;
    for (const int index : list) split.push_back(index);
    return split;
  }
};

TEST_F(SplitRequests, TheBestSplitLeavesOnlyTheLastGradientExposed) {
  const Answer answer = ask_about_three<schema::FindBestSplit>([](auto /*request*/) {});
  EXPECT_EQ(split_in(answer.get().as<schema::FindBestSplit::Reply>().getSplit()), (Split{1, 2}));
}

TEST_F(SplitRequests, TheProposalsDifferAndBeginWithTheDefault) {
  const Answer answer = ask_about_three<schema::ProposeSplits>([](auto /*request*/) {});
  std::vector<Split> splits;
  for (const auto split : answer.get().as<schema::ProposeSplits::Reply>().getSplits())
    splits.push_back(split_in(split));
  EXPECT_THAT(splits, testing::UnorderedElementsAre(Split{1, 2}, Split{2}));
  EXPECT_EQ(splits.at(0), default_split(std::vector<std::uint64_t>(3, 1000)));
}

TEST_F(SplitRequests, ABucketWaitsForTheOneBeforeIt) {
  const Answer answer = ask_about_three<schema::ScheduleSplit>([](auto request) {
    auto sample = request.getProblem().initSamples(1)[0];
    sample.setBytes(1000);
    sample.setUs(25);
    request.setSplit({0, 2});
  });
  const auto buckets = answer.get().as<schema::ScheduleSplit::Reply>().getBuckets();
  ASSERT_EQ(buckets.size(), 2U);
  EXPECT_EQ(buckets[1].getBytes(), 2000U);
  EXPECT_DOUBLE_EQ(buckets[1].getReadyUs(), 20);
  EXPECT_DOUBLE_EQ(buckets[1].getStartUs(), 25);
  EXPECT_DOUBLE_EQ(buckets[1].getEndUs(), 75);
}

TEST_F(SplitRequests, AProblemThatMakesNoSenseIsRefused) {
  const auto is_refused = [&](auto change, const char* cause) {
    return failed(ask_about_three<schema::ScheduleSplit>(change), ErrorKind::invalid_argument,
                  cause);
  };
  EXPECT_TRUE(is_refused([](auto request) { request.getProblem().initGradients(0); }, "not 0"));
  EXPECT_TRUE(is_refused([](auto request) { request.getProblem().initSamples(0); }, "one sample"));
  EXPECT_TRUE(is_refused([](auto request) { request.getProblem().initSamples(2); }, "rising"));
  EXPECT_TRUE(is_refused([](auto request) { request.getProblem().initLinear(); }, "bandwidth"));
  EXPECT_TRUE(is_refused([](auto request) { request.setSplit({3}); }, "must rise"));
}

}  // namespace
}  // namespace plait::kit
