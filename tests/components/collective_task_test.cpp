// A graph's collective tasks, with mocks as the planner, the transport manager and the call order.

#include "components/dispatcher/graph/collective_task.hpp"

#include "interfaces/graph/executable.hpp"
#include "tests/components/dispatcher_fixture.hpp"

namespace plait::kit {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using NodeKind = ir::CollectiveNode::Kind;

/// Numbers the stepped calls, and runs each as soon as it is started.
class MockOrder final : public CallOrder {
 public:
  explicit MockOrder(Group& group) : group_(group) {}

  std::unique_ptr<SteppedCall> make_stepped_call(Milliseconds timeout) override {
    timeouts.push_back(timeout);
    return std::make_unique<Stepped>(*this);
  }
  void fail(const Error& cause) noexcept override { group_.fail(cause); }
  [[nodiscard]] Error failure() const override { return group_.cause(); }
  void close() override { is_closed_ = true; }
  [[nodiscard]] bool is_closed() const override { return is_closed_; }

  MOCK_METHOD(void, set_host, (std::shared_ptr<const StreamHost>), (override));
  MOCK_METHOD(void, attach, (std::shared_ptr<Messenger>, bool), (override));
  MOCK_METHOD(void, run, (Executable&, Call&, Milliseconds), (override));
  MOCK_METHOD(void, run, (std::span<Transfer>, Milliseconds), (override));
  MOCK_METHOD(Completion::Reference, enqueue,
              (WorkStream&, const std::shared_ptr<Executable>&, Call&, Milliseconds), (override));
  MOCK_METHOD(Completion::Reference, enqueue,
              (WorkStream&, std::span<const Transfer>, Milliseconds), (override));
  MOCK_METHOD(Completion::Reference, start, (const Transfer&, Milliseconds), (override));

  std::vector<Milliseconds> timeouts;
  /// Of the collectives that were submitted.
  std::vector<std::uint64_t> counts;

 private:
  class Stepped final : public SteppedCall {
   public:
    explicit Stepped(MockOrder& order) : order_(order) {}

    bool submit(const Signature& signature, bool /*on_stream*/) override {
      if (order_.is_closed_) return false;
      order_.counts.push_back(signature.count);
      call_.signature = signature;
      call_.signature.number = order_.counts.size();
      executable_ = nullptr;
      return true;
    }
    bool submit_transfer() override { return false; }
    void start(std::shared_ptr<Executable> executable, const BlockLayout& from,
               const BlockLayout& to, Pace* /*pace*/) override {
      executable_ = std::move(executable);
      progress_ = executable_->start({from, to, call_.signature});
    }
    void start(std::shared_ptr<Executable> /*executable*/, const ExpertCall& /*experts*/) override {
    }
    void start(const Transfer& /*transfer*/) override {}
    Progress step() override {
      if (!executable_) return Progress::blocked;
      return progress_ == Progress::done ? progress_ : progress_ = executable_->step();
    }
    TimePoint prepare_to_sleep(TimePoint /*now*/) override { return never; }
    void abandon(const Error& cause) noexcept override { order_.fail(cause); }

   private:
    MockOrder& order_;
    Call call_;
    std::shared_ptr<Executable> executable_;
    Progress progress_ = Progress::blocked;
  };

  Group& group_;
  bool is_closed_ = false;
};

/// One node, from an input of up to 125 int32 to an output like it.
std::shared_ptr<ir::Graph> graph_with(ir::CollectiveNode node) {
  const auto graph = std::make_shared<ir::Graph>();
  for (const ir::Role role : {ir::Role::input, ir::Role::output}) {
    const Size rows = ir::batch_name;
    graph->tensors.push_back(
        {static_cast<ir::StorageId>(graph->storages.size()), {125}, {0}, {rows}});
    graph->storages.push_back({.type = DataType::int32,
                               .shape = {125},
                               .role = role,
                               .name = role == ir::Role::input ? "x" : "y",
                               .rows = rows});
  }
  node.name = "sum";
  node.stream = 0;
  graph->operations.push_back({.kind = ir::Kind::collective,
                               .inputs = {0},
                               .outputs = {1},
                               .collective = std::make_shared<ir::CollectiveNode>(node)});
  return graph;
}

/// Ranks 0 and 1 sum their inputs.
class CollectiveTasks : public DispatcherTest {
 public:
  CollectiveTasks() {
    connect(Lane::collective, 0, 1);
    for (int rank = 0; rank < 2; ++rank) {
      orders.push_back(std::make_shared<MockOrder>(*groups[rank]));
      // Any actor's context can ask the dispatcher.
      plans.push_back(
          std::make_shared<GroupPlans>(mock(actors::transport_manager).context(), handles[rank]));
    }
  }

  Answer prepare_graph(int rank, const ir::CollectiveNode& collective = {}) {
    return ask(Payload::make<schema::PrepareGraph>([&](auto request) {
      request.setGraph(node().handles.put(graph_with(collective)));
      auto named = request.initGroups(1)[0];
      named.setName("world");
      named.setGroup(handles[rank]);
      named.setOrder(node().handles.put<CallOrder>(orders[rank]));
      named.setTimeoutMs(7000);
    }));
  }

  /// It is never loaded.
  const CollectiveTask& task(int rank, const ir::CollectiveNode& collective = {}) {
    const auto graph = graph_with(collective);
    return *tasks.emplace_back(std::make_shared<CollectiveTask>(
        *graph, graph->operations, TaskGroup{orders[rank], groups[rank], plans[rank], forever},
        scheduler));
  }

  /// With no step of any actor.
  static bool run_both(Resumable& first, Resumable& second) {
    std::array<bool, 2> is_done{};
    for (int step = 0; step < 1000; ++step) {
      is_done[0] = is_done[0] || first.step() == Progress::done;
      is_done[1] = is_done[1] || second.step() == Progress::done;
    }
    return is_done[0] && is_done[1];
  }

  static Values doubled(Values all) {
    for (auto& value : all) value *= 2;
    return all;
  }

  std::vector<std::shared_ptr<MockOrder>> orders;
  std::vector<std::shared_ptr<GroupPlans>> plans;
  std::vector<std::shared_ptr<CollectiveTask>> tasks;
};

TEST_F(CollectiveTasks, AreLoadedBeforeTheGraphIsAnsweredAndSoRunWithNoMessage) {
  const Values from = values(1, 125);
  std::vector<Values> results(2, Values(125));
  std::vector<std::unique_ptr<GraphRun>> graphs;
  for (int rank = 0; rank < 2; ++rank) {
    const Answer answer = prepare_graph(rank);
    const auto reply = answer.get().as<schema::PrepareGraph::Reply>();
    ASSERT_EQ(reply.getTasks().size(), 1);
    EXPECT_STREQ(reply.getTasks()[0].getNodes()[0].cStr(), "sum");
    EXPECT_EQ(reply.getTasks()[0].getBytes(), 500);
    EXPECT_EQ(reply.getTasks()[0].getWorkspaceBytes(), 32);
    graphs.push_back(node().handles.take<GraphExecutable>(reply.getExecutable())->make_run({}));
    graphs[rank]->submit(Shape{125}, std::array{ConstBuffer(from)},
                         std::array{Buffer(results[rank])}, false);
  }
  EXPECT_TRUE(run_both(*graphs[0], *graphs[1]));
  EXPECT_THAT(results, testing::Each(doubled(from)));
  EXPECT_THAT(orders[0]->timeouts, ElementsAre(Milliseconds(7000)));
  prepare_graph(0).get();
  EXPECT_THAT(planned_bytes, ElementsAre(500, 500)) << "a group's graphs share their plans";
}

TEST_F(CollectiveTasks, ThatDoNotFitOrCannotBePlannedFailTheRequest) {
  EXPECT_TRUE(failed(prepare_graph(0, {.group = "other"}), ErrorKind::invalid_argument,
                     "\"other\", which the request lacks"));
  EXPECT_TRUE(failed(prepare_graph(0, {.kind = NodeKind::broadcast, .rank = 3}),
                     ErrorKind::invalid_argument, "the node \"sum\": it names rank 3"));
  EXPECT_FALSE(groups[0]->failed());
  planner = [](int) -> Plan { throw Error(ErrorKind::internal, "no idea"); };
  EXPECT_TRUE(failed(prepare_graph(0), ErrorKind::internal, "rank 0 cannot prepare it: no idea"));
  EXPECT_TRUE(groups[0]->failed());
}

TEST_F(CollectiveTasks, OfANewSizeHaveTheirNumbersAtOnceAndAreBlockedUntilTheirPlanComes) {
  const std::array runs{task(0).make_run(), task(1).make_run()};
  const auto sum = [&](std::size_t count, bool has_plan) {
    const Values from = values(1, count);
    std::vector<Values> results(2, Values(count));
    for (int rank = 0; rank < 2; ++rank) {
      runs[rank]->submit(count, count, false, DeviceId::cpu, true);
      EXPECT_EQ(orders[rank]->counts.back(), count);
      runs[rank]->start(from, results[rank]);
    }
    if (!has_plan) {
      EXPECT_FALSE(run_both(*runs[0], *runs[1]));
      const std::uint32_t rings = scheduler.rings();
      scheduler.run();
      EXPECT_NE(scheduler.rings(), rings);
    }
    EXPECT_TRUE(run_both(*runs[0], *runs[1]));
    EXPECT_THAT(results, testing::Each(doubled(from)));
  };
  sum(3, false);
  sum(100, false);
  sum(3, true);
  sum(70, true);
  EXPECT_THAT(planned_bytes, ElementsAre(12, 12, 400, 400));
}

TEST_F(CollectiveTasks, ThatMissTogetherAskForOnePlan) {
  const CollectiveTask& shared = task(0);
  const std::array runs{shared.make_run(), shared.make_run(), shared.make_run()};
  for (std::size_t i = 0; const std::size_t count : {70, 80, 3})
    runs[i++]->submit(count, count, false, DeviceId::cpu, true);
  scheduler.run();
  EXPECT_THAT(orders[0]->counts, ElementsAre(70, 80, 3));
  EXPECT_THAT(planned_bytes, ElementsAre(280, 12));
}

TEST_F(CollectiveTasks, FailTheirGroupIfAPlanIsRefusedAfterTheyHaveTheirNumber) {
  planner = [](int) -> Plan { throw Error(ErrorKind::invalid_argument, "too small"); };
  const auto run = task(0).make_run();
  Values buffer(3);
  run->submit(3, 3, true, DeviceId::cpu, true);
  run->start(buffer, buffer);
  scheduler.run();
  EXPECT_TRUE(fails([&] { run->step(); }, ErrorKind::invalid_argument,
                    "the node \"sum\": all_reduce on group \"world\": rank 0 cannot prepare it"));
  EXPECT_THAT(groups[0]->cause().what(), HasSubstr("too small"));
}

TEST_F(CollectiveTasks, CanBeAbandonedAndDestroyedWhileTheirPlanIsOnItsWay) {
  auto run = task(0).make_run();
  run->submit(3, 3, false, DeviceId::cpu, true);
  run->abandon({ErrorKind::invalid_argument, "a bad index"});
  EXPECT_THAT(groups[0]->cause().what(), HasSubstr("the graph of rank 0 failed: a bad index"));
  run.reset();
  tasks.clear();
  scheduler.run();
  EXPECT_THAT(planned_bytes, ElementsAre(12));
}

TEST_F(CollectiveTasks, AreRefusedOnceTheirCommunicatorIsGone) {
  const CollectiveTask& orphan = task(0);
  orphan.check_usable();
  orders[0]->close();
  EXPECT_TRUE(fails([&] { orphan.check_usable(); }, ErrorKind::invalid_argument, "destroyed"));
  EXPECT_TRUE(fails([&] { orphan.make_run()->submit(3, 3, false, DeviceId::cpu, true); },
                    ErrorKind::invalid_argument, "group \"world\" has been destroyed"));
}

TEST_F(CollectiveTasks, KeepTheirOwnInputOnABroadcastsRootAndBesideAReducesRoot) {
  for (int rank = 0; rank < 2; ++rank) {
    EXPECT_EQ(task(rank, {.kind = NodeKind::broadcast, .rank = 1}).keeps_own_input(), rank == 1);
    EXPECT_EQ(task(rank, {.kind = NodeKind::reduce, .rank = 1}).keeps_own_input(), rank != 1);
    EXPECT_FALSE(task(rank).keeps_own_input());
  }
}

}  // namespace
}  // namespace plait::kit
