// How a call on the CPU moves its bytes: the choice among the ways, and the shortcut of small
// calls.

#include <gmock/gmock.h>

#include "components/dispatcher/copy_choice.hpp"
#include "components/dispatcher/executor.hpp"
#include "components/dispatcher/shortcut.hpp"
#include "interfaces/collective/limits.hpp"
#include "platform/devices/cpu/cpu_device.hpp"
#include "tests/components/dispatcher_fixture.hpp"

namespace plait::kit {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20U;
constexpr DeviceProfile caches{.l2_bytes = mebibyte, .last_cache_bytes = 32 * mebibyte};

/// The share of so many calls that go the wanted way, if each takes `seconds_of(way)`.
double share_of(CopyWay wanted, CopyChoice& choice, int calls,
                const std::function<float(CopyWay)>& seconds_of) {
  int found = 0;
  for (int call = 0; call < calls; ++call) {
    const CopyWay way = choice.way();
    found += way == wanted ? 1 : 0;
    if (choice.is_timing()) {
      choice.note_time(std::chrono::duration<float>(seconds_of(way)));
    } else {
      choice.note_stretch();
    }
  }
  return static_cast<double>(found) / calls;
}

TEST(CopyChoices, FollowTheFastestWayAsItChanges) {
  CopyChoice choice(4 * mebibyte, true, caches);
  for (const CopyWay fastest :
       {CopyWay{.offers_runs = true}, CopyWay{.streams_frames = true},
        CopyWay{.streams_output = true}, CopyWay{.prefetches_frames = true}, CopyWay{}}) {
    const auto seconds_of = [&](CopyWay way) { return way == fastest ? 1.F : 1.3F; };
    share_of(fastest, choice, 4000, seconds_of);
    EXPECT_GT(share_of(fastest, choice, 10'000, seconds_of), 0.99);
  }
}

TEST(CopyChoices, KeepThePlainWayDespiteSmallGainsAndSingleStalls) {
  CopyChoice choice(mebibyte, true, caches);
  int calls = 0;
  const auto seconds_of = [&](CopyWay way) {
    if (way != CopyWay{}) return 0.97F;
    return ++calls % 4 == 0 ? 100.F : 1.F;
  };
  EXPECT_GT(share_of({}, choice, 10'000, seconds_of), 0.99);
}

TEST(CopyChoices, HoldTheirContestsAtTheSameCallsWhateverWins) {
  CopyChoice one(mebibyte, true, caches);
  CopyChoice other = one;
  for (int call = 0; call < 3000; ++call) {
    ASSERT_EQ(one.is_timing(), other.is_timing());
    ASSERT_TRUE(!one.is_timing() || one.way() == other.way());
    share_of({}, one, 1, [](CopyWay way) { return way.offers_runs ? 1.F : 2.F; });
    share_of({}, other, 1, [](CopyWay way) { return way.offers_runs ? 2.F : 1.F; });
  }
}

TEST(CopyChoices, AreMadeWithinACallThatOutgrowsTheCache) {
  CopyChoice choice(64 * mebibyte, true, caches);
  constexpr std::size_t segment_bytes = 48'000;
  const CopyWay fastest{.streams_frames = true, .streams_output = true};
  for (std::size_t rest = 64 * mebibyte; rest > 0;) {
    const std::size_t bytes = choice.stretch_bytes(rest, segment_bytes);
    ASSERT_TRUE(bytes == rest || bytes % segment_bytes == 0);
    rest -= bytes;
    share_of(fastest, choice, 1, [&](CopyWay way) { return way == fastest ? 1.F : 2.F; });
  }
  EXPECT_FALSE(choice.is_timing());
  EXPECT_EQ(choice.way(), fastest);
}

/// Rank 0, whose peers the test plays.
class OneRank : public testing::Test {
 protected:
  OneRank() {
    for (int rank = 1; rank <= 2; ++rank) {
      own[rank] = std::make_shared<FakeLink::Side>(FakeLink::Side{.has_notes = true});
      peers[rank] = std::make_shared<FakeLink::Side>();
      group->add_link(Lane::collective, rank,
                      std::make_unique<FakeLink>(own[rank], peers[rank], scheduler));
    }
  }

  [[nodiscard]] Binding binding() const { return {group, nullptr, DataType::int32, Op::sum}; }

  void arrive(int from, const Signature& signature, const Values& sent) {
    const auto bytes = std::as_bytes(std::span(sent));
    own[from]->inbox.emplace_back(signature, std::vector(bytes.begin(), bytes.end()));
  }

  SteppedScheduler scheduler;
  CpuDevice device{caches, scheduler};
  std::shared_ptr<Group> group = std::make_shared<Group>("world", 0, 3, scheduler);
  std::array<std::shared_ptr<FakeLink::Side>, 3> own;
  std::array<std::shared_ptr<FakeLink::Side>, 3> peers;
};

TEST_F(OneRank, TriesOfferingRunsOnlyIfTheyAreLong) {
  for (const std::size_t bytes : {least_run_bytes - 4, least_run_bytes}) {
    Plan plan = plan_of({{{input}, {peer(1)}, input}});
    plan.segment_bytes = bytes;
    const auto executable = bind_plan(plan, binding(), device);
    Values data = values(1, bytes / sizeof(std::int32_t));
    Call call = call_of(data, data);
    call.signature.form = Signature::form_of(Collective::broadcast, DataType::int32, Op::sum, 0);
    for (int repeat = 0; repeat < 2; ++repeat) EXPECT_EQ(executable->start(call), Progress::done);
    EXPECT_EQ(own[1]->offered_bytes, bytes == least_run_bytes ? bytes : 0);
  }
}

TEST_F(OneRank, TakesAShortcutOnlyIfNothingThatItSendsWaitsForAPeer) {
  const auto has_shortcut = [&](const Plan& plan) {
    PlanWalk walk(plan, binding());
    Obstacles obstacles;
    walk.request_wake(obstacles);  // It finds its links.
    return Shortcut::of(walk, nullptr).has_value();
  };
  EXPECT_TRUE(has_shortcut(exchange(0)));
  EXPECT_FALSE(has_shortcut(plan_of({{{peer(1), input}, {output, peer(2)}, input}})));
  EXPECT_FALSE(
      has_shortcut(plan_of({{{peer(1)}, {output}, input}, {{output}, {peer(2)}, input, {0}}})));
  own[1]->has_notes = false;
  EXPECT_FALSE(has_shortcut(exchange(0)));
}

/// An all-reduce of three in one step, after the calls that open its shortcut.
class Shortcuts : public OneRank {
 protected:
  Shortcuts() {
    for (int repeat = 0; repeat < 2; ++repeat) {
      arrive(1, call.signature, {0, 0});
      arrive(2, call.signature, {0, 0});
      EXPECT_EQ(executable->start(call), Progress::done);
    }
    for (const int rank : {1, 2}) peers[rank]->inbox.clear();
  }

  std::shared_ptr<Executable> executable = bind_plan(
      plan_of({{{input}, {peer(1), peer(2)}, input}, {{input, peer(1), peer(2)}, {output}, input}}),
      binding(), device);
  Values from{1, 2};
  Values sum{0, 0};
  Call call = call_of(from, sum);
};

TEST_F(Shortcuts, WaitForALatePeerAndSendNothingTwice) {
  arrive(1, call.signature, {10, 20});
  EXPECT_EQ(executable->start(call), Progress::blocked);
  Obstacles obstacles;
  executable->request_wake(obstacles);
  EXPECT_THAT(obstacles.awaited(), testing::ElementsAre(2));
  arrive(2, call.signature, {100, 200});
  EXPECT_EQ(executable->step(), Progress::done);
  EXPECT_EQ(sum, (Values{111, 222}));
  for (const int rank : {1, 2}) EXPECT_EQ(peers[rank]->inbox.size(), 1);
}

TEST_F(Shortcuts, WaitForRoomBeforeTheySendToAnyone) {
  peers[2]->inbox.resize(Link::guaranteed_frames);
  EXPECT_EQ(executable->start(call), Progress::blocked);
  peers[2]->inbox.clear();
  arrive(1, call.signature, {10, 20});
  arrive(2, call.signature, {100, 200});
  EXPECT_EQ(executable->step(), Progress::done);
  EXPECT_EQ(sum, (Values{111, 222}));
  for (const int rank : {1, 2}) EXPECT_EQ(peers[rank]->inbox.size(), 1);
}

TEST_F(Shortcuts, RefuseAnotherCallBeforeTheyUseItsData) {
  Signature other = call.signature;
  other.form = Signature::form_of(Collective::all_reduce, DataType::int32, Op::max, 0);
  arrive(1, call.signature, {10, 20});
  arrive(2, other, {100, 200});
  EXPECT_THAT([&] { executable->start(call); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("max")));
  EXPECT_EQ(sum, from);
}

}  // namespace
}  // namespace plait::kit
