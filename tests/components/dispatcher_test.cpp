#include "components/dispatcher/dispatcher.hpp"

#include <list>
#include <numeric>
#include <random>

#include "components/dispatcher/executor.hpp"
#include "interfaces/actor_names.hpp"
#include "interfaces/encoding.hpp"
#include "interfaces/schemas/dispatcher.capnp.h"
#include "platform/device_threads.hpp"
#include "tests/components/fake_link.hpp"
#include "tests/support/component_test.hpp"

namespace plait::kit {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using Values = std::vector<std::int32_t>;

constexpr std::size_t frame_bytes = 256;
constexpr Operand input{Operand::Kind::input, 0};
constexpr Operand output{Operand::Kind::output, 0};

Operand slot(std::uint32_t index) { return {Operand::Kind::scratch, index}; }
Operand peer(int rank) { return {Operand::Kind::link, static_cast<std::uint32_t>(rank)}; }

Values values(int first, std::size_t count) {
  Values result(count);
  std::iota(result.begin(), result.end(), first);
  return result;
}

Plan plan_of(std::vector<Task> tasks) {
  return {.algorithm = "test", .scratch_slots = 2, .segment_bytes = 16, .tasks = std::move(tasks)};
}

/// An all-reduce of ranks 0 and 1.
Plan exchange(int rank) {
  return plan_of({{{input}, {peer(1 - rank)}, input}, {{input, peer(1 - rank)}, {output}, input}});
}

/// An all-reduce of three ranks: the sum grows from 0 to 2, and is passed back.
Plan chain(int rank) {
  if (rank == 0) return plan_of({{{input}, {peer(1)}, input}, {{peer(1)}, {output}, input}});
  if (rank == 2) return plan_of({{{peer(1), input}, {output, peer(1)}, input}});
  return plan_of({{{peer(0), input}, {slot(1)}, input},
                  {{slot(1)}, {peer(2)}, input, {0}},
                  {{peer(2)}, {output, peer(0)}, input}});
}

Call call_of(Values& from, Values& to) {
  return {.input = {reinterpret_cast<std::byte*>(from.data()), from.size()},
          .output = {reinterpret_cast<std::byte*>(to.data()), to.size()},
          .signature = {from.size(), 1,
                        Signature::form_of(Collective::all_reduce, DataType::int32, Op::sum, 0)}};
}

/// One dispatcher that serves three ranks. The test says what the planner answers, and when links
/// open.
class DispatcherTest : public ComponentTest {
 public:
  DispatcherTest() {
    mock(actors::collective_planner)
        .answer<schema::PlanCollective>([this](auto request, const Responder& responder) {
          EXPECT_STREQ(request.getSetting().getAlgorithm().cStr(), "wish");
          EXPECT_EQ(request.getCall().getBytes(), 500);
          if (!planner) return unanswered.push_back(responder);
          responder.reply<schema::PlanCollective::Reply>([&](auto reply) {
            encode(planner(request.getRank()), reply.initPlan());
            reply.setLeastBytes(256);
            reply.setMostBytes(1023);
          });
        });
    mock(actors::transport_manager)
        .answer<schema::OpenLinks>([this](auto request, const Responder& responder) {
          for (const int rank : request.getPeers()) {
            wanted_links.emplace_back(static_cast<Lane>(request.getLane()), rank);
          }
          responder.done();
        });
    start(actors::dispatcher, make_dispatcher);
    for (int rank = 0; rank < 3; ++rank) attach(rank);
  }

  void attach(int rank) {
    groups.push_back(std::make_shared<Group>("world", rank, 3, scheduler));
    handles.push_back(node().handles.put(groups.back()));
    const Answer answer = ask(Payload::make<schema::AttachGroup>([&](auto request) {
      request.setGroup(handles.back());
      request.getSetting().setAlgorithm("wish");
      request.getSetting().setFrameBytes(frame_bytes);
      request.getSetting().setScratchBytes(1024);
      request.setMessageFrameBytes(frame_bytes);
    }));
    messengers.push_back(node().handles.take<Messenger>(
        answer.get().as<schema::AttachGroup::Reply>().getMessenger()));
  }

  void connect(Lane lane, int first, int second) {
    const auto near = std::make_shared<FakeLink::Side>();
    const auto far = first == second ? near : std::make_shared<FakeLink::Side>();
    groups[first]->add_link(lane, second, std::make_unique<FakeLink>(near, far, scheduler));
    if (first == second) return;
    groups[second]->add_link(lane, first, std::make_unique<FakeLink>(far, near, scheduler));
  }

  Answer prepare(int rank) {
    return ask(Payload::make<schema::Prepare>([&](auto request) {
      request.setGroup(handles[rank]);
      request.getCall().setType(static_cast<std::uint8_t>(DataType::int32));
      request.getCall().setBytes(500);
    }));
  }

  std::shared_ptr<Executable> executable(int rank) {
    return node().handles.take<Executable>(
        prepare(rank).get().as<schema::Prepare::Reply>().getExecutable());
  }

  std::function<Plan(int rank)> planner = exchange;  // If empty, it never answers.
  std::vector<Responder> unanswered;
  std::vector<std::pair<Lane, int>> wanted_links;
  std::vector<std::shared_ptr<Group>> groups;
  std::vector<Handle> handles;
  std::vector<std::shared_ptr<Messenger>> messengers;
};

TEST_F(DispatcherTest, PreparingPassesOnThePlansRangeAndAsksForItsLinks) {
  planner = chain;
  const Answer answer = prepare(1);
  const auto reply = answer.get().as<schema::Prepare::Reply>();
  EXPECT_STREQ(reply.getAlgorithm().cStr(), "test");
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
      {"not before it", [](Plan& plan) { plan.tasks[0].after = {1}; }},
      {"kernel with a link", [](Plan& plan) { plan.tasks[0].kernel = 1; }}};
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

/// Multiplies, but only once another kernel is running too.
class MeetingKernel final : public Kernel {
 public:
  explicit MeetingKernel(int factor) : factor_(factor) {}

  void run(const Move& operands) const noexcept override {
    const int ticket = arrivals_++;
    EXPECT_TRUE(eventually([&] { return arrivals_ > (ticket | 1); }));
    const auto* from = reinterpret_cast<const std::int32_t*>(operands.sources[0]);
    auto* to = reinterpret_cast<std::int32_t*>(operands.destinations[0]);
    for (std::size_t i = 0; i < operands.bytes / sizeof *to; ++i) to[i] = factor_ * from[i];
  }

 private:
  int factor_;
  mutable std::atomic<int> arrivals_ = 0;
};

/// Drives a call as a stream does, so that only device threads take part.
class CallJob final : public Job {
 public:
  CallJob(Scheduler& scheduler, std::shared_ptr<Executable> executable, const Call& call)
      : Job(scheduler), executable_(std::move(executable)), call_(call) {}

  std::atomic<bool> done = false;

 private:
  Progress step() noexcept override {
    const Progress progress =
        std::exchange(started_, true) ? executable_->step() : executable_->start(call_);
    done = progress == Progress::done;
    return progress;
  }

  std::shared_ptr<Executable> executable_;
  Call call_;
  bool started_ = false;
};

TEST(Executor, TheKernelsOfAKernelMoveKernelPlanRunOnTwoDeviceThreadsAtOnce) {
  DeviceThreads threads(2);
  CpuDevice device({}, threads);
  Handles kernels;
  const Handle times_3 = kernels.put<Kernel>(std::make_shared<MeetingKernel>(3));
  const Handle times_5 = kernels.put<Kernel>(std::make_shared<MeetingKernel>(5));
  Plan plan = plan_of({});
  plan.parts = 2;
  plan.scratch_slots = 4;
  for (std::uint32_t half = 0; half < 2; ++half) {
    const Operand from{Operand::Kind::input, half};
    const Operand to{Operand::Kind::output, half};
    plan.tasks.push_back({{from}, {slot(half)}, from, {}, 0, false, times_3});
    plan.tasks.push_back({{slot(half), from}, {slot(2 + half)}, from, {3 * half}});
    plan.tasks.push_back({{slot(2 + half)}, {to}, from, {(3 * half) + 1}, 0, false, times_5});
  }
  const Binding binding{std::make_shared<Group>("alone", 0, 1, threads), device.allocate(64),
                        DataType::int32, Op::sum};
  Values data = values(1, 32);
  Values result(32);
  const auto job = std::make_shared<CallJob>(threads, bind_plan(plan, binding, device, kernels),
                                             call_of(data, result));
  job->wake();
  EXPECT_TRUE(eventually([&] { return job->done.load(); }));
  threads.stop();
  for (std::size_t i = 0; i < data.size(); ++i) EXPECT_EQ(result[i], 20 * data[i]);
}

class PostOfficeTest : public DispatcherTest {
 public:
  struct Batch {
    int rank;
    Values data;
    Received received = {};
    std::array<Transfer, 1> transfers = {};
    bool done = false;
  };

  static constexpr std::size_t large = 1000;

  Batch& send(int from, int to, int tag, Values data) {
    return begin({from, std::move(data)}, true, to, tag);
  }
  Batch& receive(int at, int from, int tag, std::size_t count) {
    return begin({at, Values(count)}, false, from, tag);
  }

  void connect_all() {
    for (int rank = 0; rank < 3; ++rank) connect(Lane::point_to_point, 0, rank);
  }

  /// Steps the open batches until they are all blocked.
  void settle() {
    for (bool moved = true; std::exchange(moved, false);) {
      scheduler.run();
      for (Batch& batch : batches_) {
        if (batch.done) continue;
        const Progress progress = messengers[batch.rank]->step(batch.transfers);
        batch.done = progress == Progress::done;
        moved = moved || progress != Progress::blocked;
      }
    }
  }

  /// Has the rank take in messages whenever the doorbell rings.
  void announce_link(int rank) {
    node().bus.publish(Payload::make<schema::LinkOpened>([&](auto event) {
      event.setGroup(handles[rank]);
      event.setLane(static_cast<std::uint8_t>(Lane::point_to_point));
    }));
    scheduler.run();
  }

 private:
  Batch& begin(Batch fresh, bool sends, int other, int tag) {
    Batch& batch = batches_.emplace_back(std::move(fresh));
    batch.transfers[0] = {sends, other, tag, batch.data, &batch.received};
    batch.done = messengers[batch.rank]->start(batch.transfers) == Progress::done;
    return batch;
  }

  std::list<Batch> batches_;
};

TEST_F(PostOfficeTest, ALinkIsAskedForOnceAndOnlyWhenNeeded) {
  const Batch& first = send(1, 0, 0, {1});
  send(1, 0, 0, {2});
  settle();
  EXPECT_THAT(wanted_links, ElementsAre(std::pair(Lane::point_to_point, 0)));
  EXPECT_FALSE(first.done);
  connect_all();
  settle();
  EXPECT_TRUE(first.done);
}

TEST_F(PostOfficeTest, MessagesOfAnySizeArriveAlsoFromOneself) {
  connect_all();
  for (const int from : {0, 1}) {
    for (const std::size_t count : {0, 1, 64, 65, 128, 1000}) {
      const Batch& sent = send(from, 0, 7, values(from, count));
      const Batch& got = receive(0, from, 7, count);
      settle();
      EXPECT_TRUE(sent.done && got.done);
      EXPECT_EQ(got.data, values(from, count));
    }
  }
}

TEST_F(PostOfficeTest, ReceivesMatchByTagOutOfOrderAndWithinATagInOrder) {
  connect_all();
  const Batch& waiting = send(1, 0, 1, values(100, large));
  send(1, 0, 1, {5});
  send(1, 0, 2, values(200, large));
  const Batch& other_tag = receive(0, 1, 2, large);
  settle();
  EXPECT_EQ(other_tag.data, values(200, large));
  EXPECT_FALSE(waiting.done) << "a large message waits at its sender";
  const Batch& first = receive(0, 1, 1, large);
  const Batch& second = receive(0, 1, 1, large);
  settle();
  EXPECT_EQ(first.data, values(100, large));
  EXPECT_EQ(second.received.count, 1);
  EXPECT_EQ(second.data[0], 5);
}

TEST_F(PostOfficeTest, AReceiveFromAnyRankLearnsItsSource) {
  connect_all();
  const Batch& particular = receive(0, 1, 0, 1);
  const Batch& any = receive(0, any_rank, 0, 1);
  send(2, 0, 0, {22});
  settle();
  EXPECT_FALSE(particular.done);
  EXPECT_EQ(any.received.source, 2);
  EXPECT_EQ(any.data[0], 22);
}

TEST_F(PostOfficeTest, UnmatchedMessagesAreBoundedByCreditWhichMatchingGivesBack) {
  connect_all();
  receive(0, 1, 99, 1);  // Keeps rank 0 taking frames.
  for (int round = 0; round < 3; ++round) {
    std::vector<const Batch*> sent;
    sent.reserve(20);
    for (int i = 0; i < 20; ++i) sent.push_back(&send(1, 0, 0, values(i, 32)));
    settle();
    EXPECT_TRUE(sent[0]->done);
    EXPECT_LE(std::ranges::count(sent, true, &Batch::done) * 128, 4 * frame_bytes);
    for (int i = 0; i < 20; ++i) {
      const Batch& got = receive(0, 1, 0, 32);
      settle();
      EXPECT_EQ(got.data, values(i, 32));
    }
  }
}

TEST_F(PostOfficeTest, SmallSendsGetThroughWhileTheReceiverMakesNoCall) {
  connect_all();
  announce_link(0);
  for (std::uint32_t i = 0; i < Link::guaranteed_frames; ++i) send(1, 0, 0, {1});
  const Batch& extra = send(1, 0, 0, {2});
  EXPECT_FALSE(extra.done);
  scheduler.ring();
  settle();
  EXPECT_TRUE(extra.done);
}

TEST_F(PostOfficeTest, AMessageTooLargeForItsReceiveIsAMismatch) {
  connect_all();
  send(1, 0, 4, values(0, 3));
  EXPECT_TRUE(fails([&] { receive(0, 1, 4, 2); }, ErrorKind::mismatch,
                    "rank 1 sent 3 int32 with tag 4, but rank 0 receives at most 2 int32"));
}

TEST_F(PostOfficeTest, ACancelledReceiveIsNotWrittenAndItsSenderFindsOut) {
  connect_all();
  const Batch& got = receive(0, 1, 0, large);
  Batch& sent = send(1, 0, 0, values(1, large));
  messengers[0]->cancel();
  settle();
  EXPECT_EQ(got.data, Values(large));
  Obstacles obstacles;
  messengers[1]->request_wake(sent.transfers, obstacles);
  EXPECT_EQ(obstacles.gone, 0);
}

TEST_F(PostOfficeTest, AReceiveWhoseLinkOpensJustBeforeItSleepsIsStillWoken) {
  Batch& got = receive(0, 1, 0, 1);
  connect_all();
  const std::uint32_t rings = scheduler.rings();
  Obstacles obstacles;
  messengers[0]->request_wake(got.transfers, obstacles);
  ASSERT_EQ(messengers[0]->step(got.transfers), Progress::blocked);
  send(1, 0, 0, {1});
  EXPECT_NE(scheduler.rings(), rings);
}

TEST_F(PostOfficeTest, AnEmptyBatchIsDone) { EXPECT_EQ(messengers[0]->start({}), Progress::done); }

TEST_F(PostOfficeTest, RandomTrafficBothWaysArrivesIntact) {
  connect_all();
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  std::vector<std::tuple<int, int, Values>> messages;
  for (int tag = 0; tag < 60; ++tag) {
    const int from = tag % 2;
    messages.emplace_back(from, tag, values(1000 * tag, random() % 200));
    send(from, 1 - from, tag, std::get<Values>(messages.back()));
  }
  std::ranges::shuffle(messages, random);
  std::vector<const Batch*> received;
  for (const auto& [from, tag, data] : messages) {
    received.push_back(&receive(1 - from, from, tag, data.size()));
    if (random() % 8 == 0) settle();
  }
  settle();
  for (std::size_t i = 0; i < messages.size(); ++i) {
    EXPECT_TRUE(received[i]->done);
    EXPECT_EQ(received[i]->data, std::get<Values>(messages[i]));
  }
}

}  // namespace
}  // namespace plait::kit
