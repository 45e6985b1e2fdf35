#include <array>
#include <atomic>
#include <numeric>

#include "apps/kit/component_test.hpp"
#include "interfaces/schemas/bus.capnp.h"
#include "interfaces/schemas/transport_manager.capnp.h"
#include "platform/threads/device_threads.hpp"

namespace plait::kit {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

// The bus gives messages no meaning, so any struct with a number will do.
using Number = schema::Signature;

Payload number(std::uint64_t value) {
  return Payload::make<Number>([&](auto message) { message.setCount(value); });
}

std::uint64_t value_of(const Answer& answer) { return answer.get().as<Number>().getCount(); }

void double_it(Number::Reader request, const Responder& responder) {
  if (request.getCount() == 13) throw Error(ErrorKind::invalid_argument, "unlucky");
  responder.reply(number(2 * request.getCount()));
}

class BusTest : public ComponentTest {
 public:
  BusTest() { back.hold<Number>(); }

  void start_front() { start("front", front.factory()); }

  /// The front asks the back, and doubles what it hears.
  void start_relay() {
    front.answer<Number>([this](Number::Reader request, const Responder& responder) {
      front.context().ask("back", number(request.getCount()), 100ms,
                          [this, responder](const Payload& reply) {
                            ++replies;
                            double_it(reply.as<Number>(), responder);
                          });
    });
    start_front();
  }

  MockActor front;
  MockActor& back = mock("back");
  int replies = 0;
};

TEST_F(BusTest, AStepDeliversOneMessage) {
  front.answer<Number>(double_it);
  start_front();
  scheduler.run();
  const Answer first = node().ask("front", number(1));
  const Answer second = node().ask("front", number(2));
  EXPECT_FALSE(first.given());
  scheduler.step();
  EXPECT_EQ(value_of(first), 2);
  EXPECT_FALSE(second.given());
  scheduler.step();
  EXPECT_EQ(value_of(second), 4);
  EXPECT_EQ(node().bus.message_count(), 2);
}

TEST_F(BusTest, RepliesFindTheirQuestionsInAnyOrder) {
  start_relay();
  const Answer first = ask(number(0));
  const Answer second = ask(number(0));
  back.held.at(1).reply(number(20));
  back.held.at(0).reply(number(10));
  scheduler.advance(1s);
  EXPECT_EQ(value_of(first), 20);
  EXPECT_EQ(value_of(second), 40);
  EXPECT_EQ(replies, 2);
}

TEST_F(BusTest, AQuestionTimesOutAndItsLateReplyIsDropped) {
  start_relay();
  const Answer answer = ask(number(1));
  scheduler.advance(99ms);
  EXPECT_FALSE(answer.given());
  scheduler.advance(1ms);
  EXPECT_TRUE(failed(answer, ErrorKind::timeout, "back did not answer Signature within 100 ms"));
  back.held.at(0).reply(number(1));
  scheduler.run();
  EXPECT_EQ(replies, 1);
}

TEST_F(BusTest, AHostThatWaitsGetsTheAnswerOrATimeout) {
  front.answer<Number>(double_it);
  start_front();
  Bus& bus = node().bus;
  EXPECT_EQ(bus.ask_and_wait("front", number(4), Milliseconds::max()).as<Number>().getCount(), 8);
  EXPECT_TRUE(fails([&] { bus.ask_and_wait("back", number(4), 5s); }, ErrorKind::timeout, "back"));
}

TEST_F(BusTest, UnknownActorsAndRequestsAreNamed) {
  start_front();
  EXPECT_TRUE(failed(node().ask("side", number(1)), ErrorKind::internal, "no actor \"side\""));
  EXPECT_TRUE(failed(ask(number(1)), ErrorKind::internal, "front does not answer Signature"));
}

TEST_F(BusTest, AThrowingHandlerFailsOnlyItsRequest) {
  front.answer<Number>(double_it);
  front.answer<schema::Done>([](auto, const auto&) { throw 7; });
  start_front();
  EXPECT_TRUE(failed(ask(number(13)), ErrorKind::invalid_argument, "unlucky"));
  EXPECT_TRUE(failed(ask(Payload::make<schema::Done>()), ErrorKind::internal, "unknown type"));
  EXPECT_EQ(value_of(ask(number(3))), 6);
}

TEST_F(BusTest, AThrowingReplyHandlerFailsOnlyTheRequestThatItServes) {
  start_relay();
  const Answer first = ask(number(0));
  const Answer second = ask(number(0));
  back.held.at(0).reply(number(13));
  back.held.at(1).reply(number(5));
  scheduler.run();
  EXPECT_TRUE(failed(first, ErrorKind::invalid_argument, "unlucky"));
  EXPECT_EQ(value_of(second), 10);
}

TEST_F(BusTest, AThrowingErrandLeavesOpenRequestsAlone) {
  start_front();
  const Answer answer = node().ask("back", number(1));
  back.act([] { throw std::runtime_error("oops"); });
  scheduler.run();
  EXPECT_FALSE(answer.given());
}

TEST_F(BusTest, ARequestFailsWhenItsLastResponderIsDropped) {
  start_relay();
  const Answer answer = ask(number(1));
  back.held.clear();
  scheduler.run();
  EXPECT_TRUE(failed(answer, ErrorKind::aborted, "dropped"));
}

TEST(Responder, OnlyTheFirstAnswerCounts) {
  const Answer answer;
  const std::vector<Responder> copies(2, Responder(answer.handler()));
  EXPECT_TRUE(copies[1].reply(number(1)));
  EXPECT_FALSE(copies[0].reply(number(2)));
  EXPECT_EQ(value_of(answer), 1);
}

TEST_F(BusTest, AnEventReachesEverySubscriberThoughOneThrows) {
  std::vector<std::uint64_t> heard;
  back.subscribe<Number>([](auto) { throw std::runtime_error("oops"); });
  front.subscribe<Number>([&](auto event) { heard.push_back(event.getCount()); });
  mock("side").subscribe<Number>([&](auto event) { heard.push_back(10 * event.getCount()); });
  start_front();
  node().bus.publish(number(1));
  node().bus.publish(Payload::make<schema::Done>());
  back.act([&] { back.context().publish(number(2)); });
  scheduler.run();
  EXPECT_THAT(heard, testing::UnorderedElementsAre(1, 2, 10, 20));
}

TEST_F(BusTest, AnEventFromAConstructorReachesActorsThatStartLater) {
  int heard = 0;
  mock("z").subscribe<Number>([&](auto) { ++heard; });
  start("a", [](Context& context) {
    context.publish(number(1));
    return std::make_unique<Actor>();
  });
  scheduler.run();
  EXPECT_EQ(heard, 1);
}

TEST_F(BusTest, TimersFireInOrderUnlessCancelled) {
  start_front();
  std::vector<int> fired;
  front.act([&] {
    const auto set = [&](int delay_ms) {
      return front.context().after(Milliseconds(delay_ms),
                                   [&fired, delay_ms] { fired.push_back(delay_ms); });
    };
    set(30);
    front.context().cancel(set(10));
    set(20);
  });
  scheduler.advance(29ms);
  EXPECT_THAT(fired, ElementsAre(20));
  scheduler.advance(1h);
  EXPECT_THAT(fired, ElementsAre(20, 30));
}

TEST_F(BusTest, StoppingFailsOpenQueuedAndLaterRequests) {
  start_relay();
  const Answer open = ask(number(1));
  const Answer queued = node().ask("front", number(2));
  node().bus.stop();
  for (const Answer& answer : {open, queued, node().ask("front", number(3))}) {
    EXPECT_TRUE(failed(answer, ErrorKind::aborted));
  }
  back.held.at(0).reply(number(1));
  EXPECT_EQ(replies, 0);
}

TEST_F(BusTest, AComponentIsReplacedByName) {
  front.answer<Number>(double_it);
  Registry registry;
  registry.add("worker", back.factory());
  EXPECT_TRUE(fails([&] { registry.add("Worker", front.factory()); }, ErrorKind::invalid_argument,
                    "already"));
  EXPECT_TRUE(fails([&] { registry.replace("wroker", front.factory()); },
                    ErrorKind::invalid_argument, "choose from worker"));
  registry.replace("worker", front.factory());
  Node own(registry, scheduler, network);
  EXPECT_EQ(own.bus.ask_and_wait("worker", number(2), 1s).as<Number>().getCount(), 4);
}

TEST_F(BusTest, OrderIsKeptWhenTheSenderMovesBetweenThreads) {
  std::vector<std::uint64_t> heard;
  front.answer<Number>([&](auto request, const auto&) { heard.push_back(request.getCount()); });
  start_front();
  std::vector<std::uint64_t> sent(300);
  std::iota(sent.begin(), sent.end(), 0);
  std::atomic<std::size_t> turn = 0;
  {
    std::array<std::jthread, 3> senders;
    for (std::size_t first = 0; first < senders.size(); ++first) {
      senders[first] = std::jthread([&, first] {
        for (std::size_t i = first; i < sent.size(); i += senders.size()) {
          for (std::size_t now = turn; now != i; now = turn) turn.wait(now);
          node().bus.ask("front", number(i));
          ++turn;
          turn.notify_all();
        }
      });
    }
  }
  scheduler.run();
  EXPECT_EQ(heard, sent);
}

TEST_F(BusTest, ActorsOnDeviceThreadsKeepTheirOrder) {
  constexpr std::uint64_t count = 3000;
  std::atomic<std::uint64_t> in_order = 0;
  front.answer<Number>(
      [&](auto request, const auto&) { front.context().publish(number(request.getCount())); });
  back.subscribe<Number>([&](auto event) { in_order += event.getCount() == in_order ? 1 : 0; });
  Registry registry;
  registry.add("front", front.factory());
  registry.add("back", back.factory());
  DeviceThreads threads(3);
  Node own(registry, threads, network);
  for (std::uint64_t i = 0; i < count; ++i) own.bus.ask("front", number(i));
  EXPECT_TRUE(eventually([&] { return in_order == count; }));
  threads.stop();
}

TEST(Handles, AHandleGivesItsObjectOnlyAsItsTypeAndOnlyUntilTaken) {
  Handles handles;
  const Handle handle = handles.put(std::make_shared<int>(5));
  EXPECT_NE(handle, 0);
  EXPECT_TRUE(fails([&] { handles.take<float>(handle); }, ErrorKind::internal, "another kind"));
  EXPECT_EQ(*handles.take<int>(handle), 5);
  EXPECT_TRUE(fails([&] { handles.get<int>(handle); }, ErrorKind::internal, "gone"));
  EXPECT_NE(handles.put(std::make_shared<int>(6)), handle);
}

TEST(Handles, AnObjectMayUseTheTableAsItDies) {
  Handles handles;
  const Handle inner = handles.put(std::make_shared<int>(1));
  handles.erase(handles.put(std::shared_ptr<void>(nullptr, [&](void*) { handles.erase(inner); })));
  EXPECT_EQ(handles.size(), 0);
}

}  // namespace
}  // namespace plait::kit
