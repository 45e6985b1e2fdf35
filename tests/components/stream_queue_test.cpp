#include "components/stream_manager/stream_queue.hpp"

#include <array>

#include "apps/kit/component_test.hpp"
#include "platform/threads/device_threads.hpp"

namespace plait::kit {
namespace {

using namespace std::chrono_literals;
using streams::StreamQueue;

/// Blocked until it is `open`; then it takes `steps_left` steps, and runs `last_step`.
struct Errand final : streams::QueueEntry {
  Progress step() override {
    ++steps;
    if (!open) return Progress::blocked;
    if (--steps_left > 0) return Progress::advanced;
    if (last_step) last_step();
    return Progress::done;
  }
  TimePoint prepare_to_sleep(TimePoint now) override {
    if (now >= deadline) throw Error(ErrorKind::timeout, "too late");
    slept = true;
    return deadline;
  }
  void abandon(const Error& /*cause*/) noexcept override { abandoned = true; }
  void finish(const SharedError& outcome) noexcept override {
    error = outcome;
    finished = true;
  }
  void retire() noexcept override {
    if (callback) callback();
    retired = true;
  }

  std::atomic<bool> open = true;
  int steps_left = 3;
  TimePoint deadline = never;
  std::function<void()> last_step;
  std::function<void()> callback;

  int steps = 0;
  bool abandoned = false;
  SharedError error;
  std::atomic<bool> slept = false;
  std::atomic<bool> finished = false;
  std::atomic<bool> retired = false;
};

class QueueTest : public ComponentTest {
 public:
  void push_all() {
    for (Errand& errand : errands) stream->push(errand);
  }

  /// Lets blocked streams run out of patience.
  void let_streams_rest() { scheduler.advance(2ms); }

  std::array<Errand, 3> errands;
  std::shared_ptr<StreamQueue> stream = std::make_shared<StreamQueue>(scheduler);
};

TEST_F(QueueTest, WorkRunsInOrderWithNobodyWaiting) {
  std::vector<int> order;
  for (int i = 0; i < 3; ++i) {
    errands[i].steps_left = 5 - (2 * i);
    errands[i].last_step = [&order, i] { order.push_back(i); };
  }
  push_all();
  EXPECT_EQ(errands[0].steps, 1);
  EXPECT_EQ(errands[1].steps, 0);
  scheduler.run();
  EXPECT_THAT(order, testing::ElementsAre(0, 1, 2));
  EXPECT_TRUE(errands[2].retired);
}

TEST_F(QueueTest, AWaiterRunsTheWorkItselfAndHandsTheRestBack) {
  push_all();
  stream->serve_until(errands[1].finished);
  EXPECT_TRUE(errands[0].retired && errands[1].retired);
  EXPECT_EQ(errands[2].steps, 0);
  scheduler.run();
  EXPECT_TRUE(errands[2].retired);
}

TEST_F(QueueTest, ABlockedStreamRestsUntilTheDoorbellRings) {
  errands[0].open = false;
  push_all();
  let_streams_rest();
  EXPECT_FALSE(scheduler.step());
  errands[0].open = true;
  scheduler.ring();
  scheduler.run();
  EXPECT_TRUE(errands[2].retired);
}

TEST_F(QueueTest, AFailureSpreadsToLaterWorkUntilItIsTaken) {
  errands[0].last_step = [] { throw Error(ErrorKind::peer_lost, "rank 3 is gone"); };
  stream->push(errands[0]);
  stream->push(errands[1]);
  scheduler.run();
  EXPECT_FALSE(errands[0].abandoned);
  EXPECT_TRUE(errands[1].abandoned);
  EXPECT_EQ(errands[1].steps, 0);
  for (const SharedError& error : {errands[0].error, errands[1].error, stream->take_error()}) {
    ASSERT_TRUE(error);
    EXPECT_STREQ(error->what(), "rank 3 is gone");
  }
  stream->push(errands[2]);
  scheduler.run();
  EXPECT_TRUE(errands[2].retired);
  EXPECT_FALSE(errands[2].error);
}

TEST_F(QueueTest, RestingWorkIsLookedAtAgainAtItsDeadline) {
  errands[0].open = false;
  errands[0].deadline = scheduler.now() + 1s;
  push_all();
  let_streams_rest();
  scheduler.advance(997ms);
  EXPECT_FALSE(errands[0].finished);
  scheduler.advance(1ms);
  ASSERT_TRUE(errands[2].error);
  EXPECT_EQ(errands[2].error->kind(), ErrorKind::timeout);
}

TEST_F(QueueTest, ACallbackMayPushToItsStreamAndWait) {
  errands[0].callback = [&] {
    stream->push(errands[1]);
    stream->serve_until(errands[1].finished);
  };
  stream->push(errands[0]);
  scheduler.run();
  EXPECT_TRUE(errands[0].retired && errands[1].retired);
}

TEST_F(QueueTest, WorkOutlivesTheLastHandleToItsStream) {
  errands[0].open = false;
  push_all();
  let_streams_rest();
  const std::weak_ptr<StreamQueue> weak = std::exchange(stream, nullptr);
  errands[0].open = true;
  scheduler.ring();
  scheduler.run();
  EXPECT_TRUE(errands[2].retired);
  EXPECT_TRUE(weak.expired());
}

class ThreadedQueueTest : public testing::Test {
 public:
  void TearDown() override { threads.stop(); }

  std::array<Errand, 600> errands;
  DeviceThreads threads{1};
};

TEST_F(ThreadedQueueTest, ManyBlockedStreamsShareOneThread) {
  // Each waits for the one that was pushed after it.
  constexpr int count = 64;
  for (int i = 0; i < count; ++i) {
    errands[i].open = i == count - 1;
    errands[i].last_step = [this, i] {
      if (i > 0) errands[i - 1].open = true;
      threads.ring();
    };
    std::make_shared<StreamQueue>(threads)->push(errands[i]);
  }
  EXPECT_TRUE(eventually([&] { return errands[0].retired.load(); }));
}

TEST_F(ThreadedQueueTest, SleepingWaitersAllWakeWhenTheirWorkEnds) {
  const auto stream = std::make_shared<StreamQueue>(threads);
  errands[0].open = false;
  std::array<std::jthread, 3> waiters;
  for (std::size_t i = 0; i < waiters.size(); ++i) {
    stream->push(errands[i]);
    waiters[i] = std::jthread([&, i] { stream->serve_until(errands[i].finished); });
  }
  EXPECT_TRUE(eventually([&] { return errands[0].slept.load(); }));
  std::this_thread::sleep_for(5ms);  // Makes it likely that the others sleep too.
  errands[0].open = true;
  threads.ring();
  waiters = {};
  EXPECT_TRUE(errands[2].finished);
}

TEST_F(ThreadedQueueTest, ThreadsThatPushAndWaitKeepTheirOwnOrder) {
  const auto stream = std::make_shared<StreamQueue>(threads);
  std::size_t total = 0;  // The stream alone keeps its work apart.
  std::array<std::jthread, 3> callers;
  for (std::size_t first = 0; first < callers.size(); ++first) {
    callers[first] = std::jthread([&, first] {
      for (std::size_t i = first; i < errands.size(); i += 3) {
        errands[i].last_step = [&, i] { total += i < 3 || errands[i - 3].finished ? 1 : 0; };
        stream->push(errands[i]);
        if (i % 7 == 0) stream->serve_until(errands[i].finished);
      }
    });
  }
  callers = {};
  ASSERT_TRUE(eventually([&] {
    return std::ranges::all_of(errands, [](const Errand& errand) { return errand.retired.load(); });
  }));
  EXPECT_EQ(total, errands.size());
}

}  // namespace
}  // namespace plait::kit
