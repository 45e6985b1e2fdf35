#include <random>

#include "tests/components/dispatcher_fixture.hpp"

namespace plait::kit {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

TEST_F(DispatcherTest, PreparingPassesOnThePlansRangeAndAsksForItsLinks) {
  planner = chain;
  const Answer answer = prepare(1);
  const auto reply = answer.get().as<schema::Prepare::Reply>();
  EXPECT_STREQ(reply.getAlgorithm().cStr(), "test");
  EXPECT_THAT(planned_bytes, ElementsAre(500));
  EXPECT_EQ(reply.getLeastBytes(), 256);
  EXPECT_EQ(reply.getMostBytes(), 1023);
  EXPECT_THAT(wanted_links,
              ElementsAre(std::pair(Lane::collective, 0), std::pair(Lane::collective, 2)));
}

TEST_F(DispatcherTest, MalformedPlansAreRefusedBeforeAnyLinkIsOpened) {
  const std::vector<std::pair<const char*, void (*)(Plan&)>> faults{
      {"0 parts", [](Plan& plan) { plan.parts = 0; }},
      {"splits elements", [](Plan& plan) { plan.segment_bytes = 12; }},
      {"frames have 256", [](Plan& plan) { plan.segment_bytes = 512; }},
      {"1000 slots", [](Plan& plan) { plan.scratch_slots = 1000; }},
      {"lacks a source", [](Plan& plan) { plan.tasks[0].sources.clear(); }},
      {"does not exist", [](Plan& plan) { plan.tasks[0].destinations = {peer(0)}; }},
      {"does not exist", [](Plan& plan) { plan.tasks[0].destinations = {peer(3)}; }},
      {"does not exist", [](Plan& plan) { plan.tasks[0].sources = {slot(2)}; }},
      {"does not exist", [](Plan& plan) { plan.tasks[0].sources[0].index = 1; }},
      {"extent", [](Plan& plan) { plan.tasks[0].extent = slot(0); }},
      {"writes the input", [](Plan& plan) { plan.tasks[1].destinations = {input}; }},
      {"link twice", [](Plan& plan) { plan.tasks[1].sources[0] = peer(1); }},
      {"not before it", [](Plan& plan) { plan.tasks[0].after = {1}; }}};
  for (const auto& fault : faults) {
    planner = [&](int rank) {
      Plan plan = exchange(rank);
      fault.second(plan);
      return plan;
    };
    EXPECT_TRUE(failed(prepare(0), ErrorKind::internal, fault.first));
  }
  EXPECT_TRUE(wanted_links.empty());
}

TEST_F(DispatcherTest, APlannerThatFailsOrIsSilentFailsOnlyThatRequest) {
  planner = [](int) -> Plan { throw Error(ErrorKind::invalid_argument, "no such algorithm"); };
  EXPECT_TRUE(failed(prepare(0), ErrorKind::invalid_argument, "no such algorithm"));
  planner = nullptr;
  const Answer late = prepare(0);
  planner = exchange;
  EXPECT_NE(executable(0), nullptr);
  scheduler.advance(1h);
  EXPECT_TRUE(failed(late, ErrorKind::timeout, "collective_planner"));
}

TEST_F(DispatcherTest, ADetachedGroupIsLetGo) {
  ask(Payload::make<schema::DetachGroup>([&](auto request) {
    request.setGroup(handles[0]);
  })).get();
  EXPECT_TRUE(failed(prepare(0), ErrorKind::internal, "not attached"));
  messengers[0].reset();
  node().handles.erase(handles[0]);
  EXPECT_EQ(groups[0].use_count(), 1);
}

TEST_F(DispatcherTest, OneExecutableServesAnyCountWhateverThePaceOfTheRanks) {
  planner = chain;
  connect(Lane::collective, 0, 1);
  connect(Lane::collective, 1, 2);
  const std::array ranks{executable(0), executable(1), executable(2)};
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  for (const std::size_t count : {101, 0, 1, 4, 5, 64}) {
    std::array<Values, 3> inputs;
    std::array<Values, 3> outputs;
    std::array<Progress, 3> progress{};
    Values sum(count);
    for (int rank = 0; rank < 3; ++rank) {
      inputs[rank] = values(1000 * rank, count);
      outputs[rank].resize(count);
      for (std::size_t i = 0; i < count; ++i) sum[i] += inputs[rank][i];
      progress[rank] = ranks[rank]->start(call_of(inputs[rank], outputs[rank]));
    }
    for (int turn = 0; turn < 3000; ++turn) {
      const std::size_t rank = random() % 3;
      if (progress[rank] != Progress::done) progress[rank] = ranks[rank]->step();
    }
    EXPECT_THAT(progress, testing::Each(Progress::done));
    EXPECT_THAT(outputs, testing::Each(sum));
    EXPECT_EQ(inputs[1], values(1000, count));
  }
}

TEST_F(DispatcherTest, AMismatchShowsBothCallsAndWritesNothing) {
  connect(Lane::collective, 0, 1);
  Values none;
  Values six = values(1, 6);
  Values result(6);
  const auto first = executable(0);
  EXPECT_NE(first->start(call_of(none, none)), Progress::done);
  EXPECT_TRUE(fails([&] { executable(1)->start(call_of(six, result)); }, ErrorKind::mismatch,
                    "rank 0 called all_reduce #1 (0 int32, sum), but rank 1 called all_reduce #1 "
                    "(6 int32, sum)"));
  EXPECT_EQ(result, Values(6));
}

TEST_F(DispatcherTest, ABlockedCallNamesThePeerThatGaveUp) {
  connect(Lane::collective, 0, 1);
  Values data = values(1, 2);
  const auto call = executable(0);
  call->start(call_of(data, data));
  Obstacles obstacles;
  call->request_wake(obstacles);
  EXPECT_THAT(obstacles.awaited(), ElementsAre(1));
  EXPECT_EQ(obstacles.gone, -1);
  groups[1]->link(Lane::collective, 0)->close();
  call->request_wake(obstacles);
  EXPECT_EQ(obstacles.gone, 1);
}

TEST_F(DispatcherTest, ACallWhoseLinkOpensJustBeforeItSleepsIsStillWoken) {
  planner = [](int rank) {
    return plan_of(
        {rank == 0 ? Task{{peer(1)}, {output}, input} : Task{{input}, {peer(0)}, input}});
  };
  Values data = values(1, 2);
  const auto receiver = executable(0);
  const auto sender = executable(1);
  EXPECT_EQ(receiver->start(call_of(data, data)), Progress::blocked);
  connect(Lane::collective, 0, 1);
  const std::uint32_t rings = scheduler.rings();
  Obstacles obstacles;
  receiver->request_wake(obstacles);
  ASSERT_EQ(receiver->step(), Progress::blocked);
  sender->start(call_of(data, data));
  EXPECT_NE(scheduler.rings(), rings);
}

}  // namespace
}  // namespace plait::kit
