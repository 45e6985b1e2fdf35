#include "components/stream_manager/stream_manager.hpp"

#include <array>

#include "apps/kit/component_test.hpp"
#include "interfaces/collective/encoding.hpp"
#include "interfaces/host/actor_names.hpp"
#include "interfaces/schemas/stream_manager.capnp.h"
#include "interfaces/stream/call_order.hpp"
#include "tests/system/allocation_count.hpp"

namespace plait::kit {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// Its calls are blocked unless it is open.
struct GatedPlan final : Executable {
  Progress start(const Call& call) override {
    started.push_back(call.signature.count);
    return step();
  }
  Progress step() override { return is_open ? Progress::done : Progress::blocked; }
  void request_wake(Obstacles& obstacles) override { obstacles.gone = lost_peer; }
  void cancel() noexcept override { is_cancelled = true; }

  bool is_open = true;
  int lost_peer = -1;
  bool is_cancelled = false;
  std::vector<std::uint64_t> started;  // The tests tell calls apart by their counts.
};

/// A transfer is done once its tag has arrived.
struct GatedMessenger final : Messenger {
  Progress start(std::span<Transfer> batch) override {
    watchers.at(batch[0].tag) = batch[0].watcher;
    return step(batch);
  }
  Progress step(std::span<Transfer> batch) override {
    return has_arrived.at(batch[0].tag) ? Progress::done : Progress::blocked;
  }
  void request_wake(std::span<Transfer> /*batch*/, Obstacles& /*obstacles*/) override {}
  void cancel() noexcept override {}

  std::array<bool, 2> has_arrived{};
  std::array<TransferWatcher*, 2> watchers{};
};

/// Notes what it is told. It is blocked unless it is open; once abandoned, it needs two more steps.
struct NotedWork final : Work {
  [[nodiscard]] std::string_view name() const override { return "noted"; }
  Progress step() override {
    ++steps;
    if (is_abandoned) return ++steps_since == 2 ? Progress::done : Progress::advanced;
    return is_open ? Progress::done : Progress::blocked;
  }
  TimePoint prepare_to_sleep(TimePoint /*now*/) override { return never; }
  void abandon(const Error& /*cause*/) noexcept override { is_abandoned = true; }
  void finish(const SharedError& outcome) noexcept override {
    ++finishes;
    error = outcome;
  }

  bool is_open = true;
  bool is_abandoned = false;
  int steps = 0;
  int steps_since = 0;
  int finishes = 0;
  SharedError error;
};

testing::AssertionResult has_failed(const Completion::Reference& completion, ErrorKind kind,
                                    std::string_view text) {
  return fails(
      [&] {
        if (completion->is_finished() && completion->error()) throw copy_of(*completion->error());
      },
      kind, text);
}

/// Rank 0 of two, with two streams. The transport manager is a mock that notes the reports.
class StreamManagerTest : public ComponentTest {
 public:
  StreamManagerTest() {
    MockActor& transport = mock(actors::transport_manager);
    transport.answer<schema::ReportStall>([this](auto request, const Responder& /*responder*/) {
      note(request, "stall of " + describe(decode(request.getSignature())));
    });
    transport.answer<schema::ReportTimeout>([this](auto request, const Responder& /*responder*/) {
      note(request, request.getComplaint());
    });
    transport.answer<schema::ReportFailure>(
        [this](auto request, const Responder& /*responder*/) { note(request, "failure"); });
    transport.answer<schema::CloseEndpoint>(
        [this](auto request, const Responder& /*responder*/) { note(request, "closing"); });
    handle = start_own(add_stream_manager).handles.put(group);
    const Answer answer = ask(
        Payload::make<schema::CreateCallOrder>([&](auto request) { request.setGroup(handle); }));
    order = node().handles.take<CallOrder>(
        answer.get().as<schema::CreateCallOrder::Reply>().getOrder());
    order->attach(messenger, true);
    for (auto* stream : {&first, &second}) {
      *stream = node().handles.take<WorkStream>(ask(Payload::make<schema::CreateStream>())
                                                    .get()
                                                    .as<schema::CreateStream::Reply>()
                                                    .getQueue());
    }
  }

  template <class Request>
  void note(Request request, std::string text) {
    EXPECT_EQ(request.getGroup(), handle);
    reports.push_back(std::move(text));
  }

  static Signature signature_of(std::uint64_t count) {
    return {count, 0, Signature::form_of(Collective::all_reduce, DataType::int32, Op::sum, 0)};
  }

  Completion::Reference enqueue(WorkStream& stream, std::uint64_t count,
                                Milliseconds timeout = forever) {
    Call call{{}, {}, signature_of(count)};
    return order->enqueue(stream, plan, call, timeout);
  }

  /// After a change that the streams may be asleep for.
  void ring() {
    scheduler.ring();
    scheduler.run();
  }

  /// Lets blocked work run out of patience, and so start its clock.
  void fall_asleep() { scheduler.advance(2ms); }

  std::shared_ptr<Group> group = std::make_shared<Group>("world", 0, 2, scheduler);
  Handle handle = 0;
  std::shared_ptr<GatedPlan> plan = std::make_shared<GatedPlan>();
  std::shared_ptr<GatedMessenger> messenger = std::make_shared<GatedMessenger>();
  std::shared_ptr<CallOrder> order;
  std::shared_ptr<WorkStream> first;
  std::shared_ptr<WorkStream> second;
  std::vector<std::string> reports;

 protected:
  void TearDown() override {
    first->close();
    second->close();
    order->close();
    ComponentTest::TearDown();
  }
};

TEST_F(StreamManagerTest, CallsRunInTheOrderGivenWhicheverStreamsTheyAreOn) {
  const auto gate = std::make_shared<NotedWork>();
  gate->is_open = false;
  first->run(gate);
  enqueue(*first, 10);
  enqueue(*second, 20);
  const auto last = enqueue(*first, 30);
  fall_asleep();
  EXPECT_THAT(plan->started, IsEmpty());
  EXPECT_EQ(group->calls().find(2)->count, 20);
  gate->is_open = true;
  ring();
  EXPECT_TRUE(last->is_finished());
  Call blocking{{}, {}, signature_of(40)};
  order->run(*plan, blocking, forever);
  EXPECT_THAT(plan->started, ElementsAre(10, 20, 30, 40));
  EXPECT_EQ(blocking.signature.number, 4);
  EXPECT_THAT(reports, IsEmpty());
}

TEST_F(StreamManagerTest, ASteppedCallKeepsItsPlaceFromItsSubmission) {
  const auto call = order->make_stepped_call(forever);
  ASSERT_TRUE(call->submit(signature_of(10), true));
  const auto behind = enqueue(*first, 20);
  fall_asleep();
  EXPECT_EQ(call->step(), Progress::blocked);
  call->start(plan, {}, {}, nullptr);
  EXPECT_EQ(call->step(), Progress::done);
  scheduler.run();
  EXPECT_TRUE(behind->is_finished());
  EXPECT_THAT(plan->started, ElementsAre(10, 20));
}

TEST_F(StreamManagerTest, ABlockedCallReportsOneStallAndOneTimeoutAndThenAwaitsTheVerdict) {
  plan->is_open = false;
  const auto call = enqueue(*first, 10, 1s);
  fall_asleep();
  scheduler.advance(99ms);
  EXPECT_THAT(reports, IsEmpty());
  scheduler.advance(900ms);
  EXPECT_THAT(reports, ElementsAre(HasSubstr("stall of all_reduce #1 (10 int32")));
  scheduler.advance(1s);
  EXPECT_THAT(reports, ElementsAre(testing::_, HasSubstr("timed out after 1 s")));
  plan->is_open = true;
  ring();
  EXPECT_FALSE(call->is_finished());
  group->fail({ErrorKind::timeout, "rank 1 is late"});
  scheduler.run();
  EXPECT_TRUE(has_failed(call, ErrorKind::timeout, "rank 1 is late [last calls here: all_reduce"));
  EXPECT_TRUE(plan->is_cancelled);
  EXPECT_EQ(reports.size(), 2);
}

TEST_F(StreamManagerTest, WithNoVerdictACallThatIsGivenATimeoutLateFailsItsGroupItself) {
  plan->is_open = false;
  const auto call = enqueue(*first, 10);
  fall_asleep();
  call->set_timeout(2s);
  scheduler.advance(8s);
  EXPECT_TRUE(has_failed(call, ErrorKind::timeout, "after 2 s; rank 0 waited"));
  EXPECT_THAT(reports, ElementsAre(HasSubstr("stall"), HasSubstr("timed out"), "failure"));
}

TEST_F(StreamManagerTest, WorkBehindAFailureFailsAndTheStreamRefusesMoreUntilItIsSynchronized) {
  const auto work = std::make_shared<NotedWork>();
  int steps = 0;
  first->run([&] { return ++steps < 2 ? false : throw Error(ErrorKind::system, "no disk"); });
  const auto call = enqueue(*first, 10);
  first->run(work);
  second->wait_for(*call);
  const auto elsewhere = second->record();
  scheduler.run();
  EXPECT_TRUE(has_failed(call, ErrorKind::system, "no disk"));
  EXPECT_TRUE(has_failed(elsewhere, ErrorKind::system, "no disk"));
  EXPECT_THAT(plan->started, IsEmpty());
  EXPECT_TRUE(work->is_abandoned && work->error);
  EXPECT_EQ(work->steps, 0);
  EXPECT_THAT(group->cause().what(), HasSubstr("rank 0 dropped a call"));
  EXPECT_THAT(reports, ElementsAre("failure"));
  EXPECT_TRUE(fails([&] { first->check_usable(); }, ErrorKind::system, "takes no more"));
  EXPECT_TRUE(fails([&] { first->synchronize(); }, ErrorKind::system, "no disk"));
  first->check_usable();
}

TEST_F(StreamManagerTest, AFailureIsReportedBeforeWhatFollowsAFlush) {
  order->fail({ErrorKind::aborted, "enough"});
  node().bus.ask(actors::stream_manager, Payload::make<schema::FlushReports>(),
                 [&](const Payload& /*answer*/) {
                   node().bus.ask(actors::transport_manager,
                                  Payload::make<schema::CloseEndpoint>(
                                      [&](auto request) { request.setGroup(handle); }));
                 });
  scheduler.run();
  EXPECT_THAT(reports, ElementsAre("failure", "closing"));
}

TEST_F(StreamManagerTest, ACallGivesUpOnALostPeerOnceNoBetterCauseHasCome) {
  plan->is_open = false;
  plan->lost_peer = 1;
  const auto call = enqueue(*first, 10);
  fall_asleep();
  scheduler.advance(249ms);
  EXPECT_FALSE(call->is_finished());
  scheduler.advance(1ms);
  EXPECT_TRUE(has_failed(call, ErrorKind::peer_lost, "lost rank 1"));
}

TEST_F(StreamManagerTest, ClosingAnOrderWaitsForTheCallThatUsesTheLinksAndAbortsTheOthers) {
  /// Steps a call, as a graph's run on a stream does.
  struct Driver final : Work {
    [[nodiscard]] std::string_view name() const override { return "driver"; }
    Progress step() override { return call->step(); }
    TimePoint prepare_to_sleep(TimePoint now) override { return call->prepare_to_sleep(now); }
    void abandon(const Error& cause) noexcept override { call->abandon(cause); }
    void finish(const SharedError& /*error*/) noexcept override {}
    std::unique_ptr<SteppedCall> call;
  };
  plan->is_open = false;
  const auto driver = std::make_shared<Driver>();
  driver->call = order->make_stepped_call(forever);
  const auto unstarted = order->make_stepped_call(forever);
  ASSERT_TRUE(driver->call->submit(signature_of(10), true));
  ASSERT_TRUE(unstarted->submit(signature_of(20), true));
  driver->call->start(plan, {}, {}, nullptr);
  const auto run = first->run(driver);
  fall_asleep();
  order->close();
  EXPECT_TRUE(plan->is_cancelled);
  EXPECT_TRUE(has_failed(run, ErrorKind::aborted, "destroyed group \"world\" with calls pending"));
  unstarted->start(plan, {}, {}, nullptr);
  EXPECT_TRUE(fails([&] { unstarted->step(); }, ErrorKind::aborted, "with calls pending"));
  EXPECT_THAT(plan->started, ElementsAre(10));
  EXPECT_FALSE(unstarted->submit(signature_of(30), true));
  EXPECT_EQ(group->calls().latest(), 2);
}

TEST_F(StreamManagerTest, ASteppedCallThatIsDroppedWhilePendingFailsItsGroup) {
  order->make_stepped_call(forever).reset();
  EXPECT_FALSE(group->failed());
  ASSERT_TRUE(order->make_stepped_call(forever)->submit(signature_of(10), true));
  scheduler.run();
  EXPECT_THAT(group->cause().what(), HasSubstr("dropped a pending call"));
  EXPECT_THAT(reports, ElementsAre("failure"));
}

TEST_F(StreamManagerTest, ClosingAStreamLetsWorkThatHasBegunWindDown) {
  const std::array works{std::make_shared<NotedWork>(), std::make_shared<NotedWork>()};
  works[0]->is_open = false;
  const auto begun = first->run(works[0]);
  first->run(works[1]);
  first->close();
  EXPECT_TRUE(has_failed(begun, ErrorKind::aborted, "destroyed with work pending"));
  EXPECT_EQ(works[0]->steps_since, 2);
  EXPECT_EQ(works[1]->steps, 0);
  for (const auto& work : works) {
    EXPECT_TRUE(work->is_abandoned && work->error);
    EXPECT_EQ(work->finishes, 1);
    EXPECT_EQ(work.use_count(), 1);
  }
}

TEST_F(StreamManagerTest, TransfersOnNoStreamEndInAnyOrderAndAloneWhenTheOrderCloses) {
  const auto earlier = order->start({.peer = 1, .tag = 0, .buffer = {}}, forever);
  const auto later = order->start({.peer = 1, .tag = 1, .buffer = {}}, forever);
  fall_asleep();
  messenger->has_arrived[1] = true;
  messenger->watchers[1]->note_done();
  scheduler.run();
  EXPECT_TRUE(later->is_finished() && !later->error());
  EXPECT_FALSE(earlier->is_finished());
  order->close();
  scheduler.run();
  EXPECT_TRUE(has_failed(earlier, ErrorKind::aborted, "with calls pending"));
  EXPECT_TRUE(group->fails_alone());
  EXPECT_THAT(reports, IsEmpty());
}

TEST_F(StreamManagerTest, RepeatsOfEveryKindOfWorkAllocateNothingAndSendNoMessage) {
  const auto work = std::make_shared<NotedWork>();
  const auto stepped = order->make_stepped_call(forever);
  plan->started.reserve(100);
  const auto round = [&] {
    Call call{{}, {}, signature_of(1)};
    order->run(*plan, call, forever);
    second->wait_for(*enqueue(*first, 2));
    first->run(work)->wait();
    ASSERT_TRUE(stepped->submit(signature_of(3), false));
    stepped->start(plan, {}, {}, nullptr);
    ASSERT_EQ(stepped->step(), Progress::done);
  };
  for (int warm_up = 0; warm_up < 3; ++warm_up) round();
  const std::uint64_t messages = node().bus.message_count();
  const std::uint64_t allocations = allocation_count();
  for (int repeat = 0; repeat < 10; ++repeat) round();
  EXPECT_EQ(allocation_count(), allocations);
  EXPECT_EQ(node().bus.message_count(), messages);
  EXPECT_EQ(work->finishes, 13);
}

}  // namespace
}  // namespace plait::kit
