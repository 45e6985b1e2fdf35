// Point-to-point messages, and streams with their events.

#include <gmock/gmock.h>

#include <deque>
#include <memory>
#include <thread>
#include <tuple>

#include "tests/system/collective_check.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;
using Values = std::vector<int>;

/// Far more than a link or the room for unmatched messages holds.
constexpr std::size_t large = 600'011;

Values message(int sender, int tag, std::size_t count) {
  Values values(count);
  std::iota(values.begin(), values.end(), (sender * 1009 + tag) * 10007);
  return values;
}

void send(Rank& self, int destination, int tag, std::size_t count) {
  const Values values = message(self.rank, tag, count);
  self.world.send(values, destination, tag);
}

/// Receives into a buffer with room to spare, and returns the sender.
int expect_message(Rank& self, int source, int tag, std::size_t count) {
  Values values(count + 2, -1);
  Received received;
  self.world.receive(values, source, tag, &received);
  EXPECT_EQ(received.count, count);
  Values expected = message(source == any_rank ? received.source : source, tag, count);
  expected.resize(count + 2, -1);
  EXPECT_TRUE(values == expected) << count << " elements with tag " << tag;
  return received.source;
}

/// An all-reduce in place that owns its buffer.
struct Sum {
  Sum(Communicator& world, int tag, std::size_t count, const CallOptions& how)
      : values(message(world.rank(), tag, count)), expected(count) {
    for (int rank = 0; rank < world.size(); ++rank)
      std::ranges::transform(expected, message(rank, tag, count), expected.begin(), std::plus());
    event = world.all_reduce(values, values, Op::sum, how);
  }

  [[nodiscard]] bool is_right() const {
    event.wait();
    return values == expected;
  }

  Values values;
  Values expected;
  Event event;
};

HOSTED_SUITE(Scans);

TEST_P(Scans, OnTwoStreamsKeepEachOthersRoundsApart) {
  run(3, [](Rank& self) {
    std::array streams{Stream(self.runtime), Stream(self.runtime)};
    const Values own = message(self.rank, 0, large);
    Values inclusive = own;
    Values exclusive(large, -1);
    const Event first = self.world.scan(inclusive, inclusive, Op::sum, streams[0]);
    self.world.exclusive_scan(own, exclusive, Op::sum, streams[1]).wait();
    first.wait();
    Values expected(large);
    for (int rank = 0; rank <= self.rank; ++rank) {
      EXPECT_TRUE(rank < self.rank || exclusive == expected);
      std::ranges::transform(expected, message(rank, 0, large), expected.begin(), std::plus());
    }
    EXPECT_TRUE(inclusive == expected);
  });
}

HOSTED_SUITE(Messages);

TEST_P(Messages, ArriveWholeAtEverySize) {
  run(2, {.buffer_mib = 1}, [](Rank& self) {
    for (std::size_t count = 0; count < large; count = 3 * count + 1) {
      if (self.rank == 0) send(self, 1, 4, count);
      expect_message(self, self.left(), 4, count);
      if (self.rank == 1) send(self, 0, 4, count);
    }
  });
}

TEST_P(Messages, MatchByTagOutOfOrderAndInOrderWithinATag) {
  run(2, [](Rank& self) {
    for (int index = 0; index < 12; ++index) send(self, self.right(), index % 4, index);
    for (const int tag : {3, 1, 0, 2}) {
      for (int index = tag; index < 12; index += 4) expect_message(self, self.left(), tag, index);
    }
  });
}

TEST_P(Messages, OfAnyTagComeInTheOrderOfTheirSending) {
  run(2, [](Rank& self) {
    const Values offered = message(self.rank, 5, large);
    send(self, self.right(), 9, 1);
    const Event pending = self.world.start_send(offered, self.right(), 5);
    for (const int tag : {7, 2, 9}) send(self, self.right(), tag, tag);
    while (!self.world.try_probe(any_rank, 2)) std::this_thread::yield();
    expect_message(self, self.left(), 7, 7);
    for (const auto& [tag, count] :
         {std::pair<int, std::size_t>{9, 1}, {5, large}, {2, 2}, {9, 9}}) {
      const int source = tag == 9 ? any_rank : self.left();
      const Received found = self.world.probe(source, any_tag);
      EXPECT_EQ(std::tie(found.tag, found.count), std::tie(tag, count));
      Values values(found.count);
      Received received;
      self.world.receive(values, source, any_tag, &received);
      EXPECT_EQ(received.tag, tag);
      EXPECT_TRUE(values == message(self.left(), tag, count));
    }
    EXPECT_FALSE(self.world.try_probe(any_rank, any_tag));
    pending.wait();
  });
}

TEST_P(Messages, GoToTheOldestReceiveThatMatches) {
  run(2, [](Rank& self) {
    const Values wanted{4, any_tag, 3, any_tag, 4};
    Values order(wanted.size());
    std::vector<Event> events;
    events.reserve(wanted.size());
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      events.push_back(self.world.start_receive(std::span(&order[i], 1),
                                                i == 1 ? any_rank : self.left(), wanted[i]));
    }
    self.meet();
    int sent = 0;
    for (const int tag : {3, 4, 4, 4, 3}) {
      ++sent;
      self.world.send(std::span(&sent, 1), self.right(), tag);
    }
    for (const Event& event : events) event.wait();
    EXPECT_EQ(order, (Values{2, 1, 5, 3, 4}));
  });
}

TEST_P(Messages, InPiecesArriveAsOneInMemoryThatIsAllocatedForThem) {
  struct Allocator final : MessageAllocator {
    void* allocate(std::size_t bytes) override {
      values.resize(bytes / sizeof(int));
      return values.data();
    }
    Values values;
  };
  run(2, [](Rank& self) {
    const Values sent = message(self.rank, 1, large);
    const std::span all(sent);
    const std::array<ConstBuffer, 3> more{all.first(0), all.subspan(3, large - 4), all.last(1)};
    Allocator allocator;
    const Event received = self.world.start_receive(
        {.buffer = {nullptr, 0, DataType::int32}, .tag = any_tag, .allocator = &allocator});
    self.world.batch_send_receive(std::array{Send{all.first(3), self.right(), 1, more}}, {});
    received.wait();
    EXPECT_TRUE(allocator.values == message(self.left(), 1, large));
  });
}

TEST_P(Messages, ThatAreStartedEndInAnyOrderWhetherOrNotAnybodyWaits) {
  run(2, [](Rank& self) {
    const Values sent = message(self.rank, 1, large);
    Values first(1);
    Values second(large);
    const Event unanswered = self.world.start_receive(first, self.left(), 0);
    std::atomic<int> ended = 0;
    const auto count = [&](const std::exception_ptr& error) { ended += error ? 0 : 1; };
    self.world.start_receive(second, any_rank, 1).on_completion(count);
    self.world.start_send(sent, self.right(), 1).on_completion(count);
    eventually([&] { return ended == 2; });
    EXPECT_TRUE(second == message(self.left(), 1, large));
    EXPECT_FALSE(unanswered.poll());
    self.meet();
    send(self, self.right(), 0, 1);
    run_threads(2, [&](int /*index*/) { unanswered.wait(); });
    EXPECT_EQ(first, message(self.left(), 0, 1));
  });
}

// More than there is credit for, so that some of those that come unexpected are only offered.
TEST_P(Messages, MayBeOutstandingByTheThousand) {
  run(2, [](Rank& self) {
    constexpr int count = 3000;
    for (const int early_rank : {0, 1}) {
      Values values = self.rank == 0 ? message(0, 0, count) : Values(count);
      std::vector<Event> events;
      if (self.rank != early_rank) self.meet();
      for (int index = 0; index < count; ++index) {
        const int tag = self.rank == 0 ? index : count - 1 - index;
        const std::span cell(&values[tag], 1);
        events.push_back(self.rank == 0
                             ? self.world.start_send(cell, 1, tag)
                             : self.world.start_receive(cell, tag % 2 == 0 ? 0 : any_rank, tag));
      }
      if (self.rank == early_rank) self.meet();
      for (const Event& event : events) event.wait();
      EXPECT_TRUE(values == message(0, 0, count));
    }
  });
}

TEST_P(Messages, AStartedReceiveTimesOutBehindOlderOnesThoughNobodyWaits) {
  run(2, [](Rank& self) {
    if (self.rank == 0) {
      Values values(2);
      const Event older =
          self.world.start_receive(std::span(values).first(1), 1, 0, nullptr, forever);
      const Event hasty = self.world.start_receive(std::span(values).last(1), 1, 7, nullptr, 20ms);
      EXPECT_FAILS(timeout, "with tag 7", eventually([&] { return hasty.poll(); }));
      EXPECT_FAILS(timeout, "with tag 7", older.wait());
    }
    self.meet();
  });
}

TEST_P(Messages, AStartedReceiveEndsWhenItsSenderLeavesOrItsCommunicatorIsDestroyed) {
  run(3, [](Rank& self) {
    Values values(2);
    if (self.rank == 0) {
      const Event older = self.world.start_receive(std::span(values).first(1), 0);
      const Event orphan = self.world.start_receive(std::span(values).last(1), 1);
      self.meet();
      EXPECT_FAILS(peer_lost, "rank 1", eventually([&] { return orphan.poll(); }));
      EXPECT_FAILS(peer_lost, "rank 1", older.wait());
    } else {
      const Event pending = self.world.start_receive(values, self.rank);
      if (self.rank == 1) self.meet();
      self.leave();
      EXPECT_FAILS(aborted, "with calls pending", pending.wait());
      if (self.rank == 2) self.meet();
    }
  });
}

TEST_P(Messages, FromAnyRankNameTheirSender) {
  run(4, [](Rank& self) {
    for (const std::size_t count : Counts{5, large}) {
      if (self.rank == 0) {
        Values senders(3);
        for (int& sender : senders) sender = expect_message(self, any_rank, 7, count);
        EXPECT_THAT(senders, testing::UnorderedElementsAre(1, 2, 3));
      } else {
        send(self, 0, 7, count);
      }
      self.meet();
    }
  });
}

TEST_P(Messages, ReachTheSenderItself) {
  for (const int ranks : {1, 2}) {
    run(ranks, [](Rank& self) {
      send(self, self.rank, 1, 9);
      const Values values = message(self.rank, 2, large);
      Stream stream(self.runtime);
      self.world.send(values, self.rank, 2, stream);
      expect_message(self, self.rank, 2, large);
      expect_message(self, any_rank, 1, 9);
      stream.synchronize();
    });
  }
}

TEST_P(Messages, ThatAreLargeAndUnmatchedWaitAtTheSenderAndBlockNothing) {
  run(2, {.buffer_mib = 1}, [](Rank& self) {
    const Values values = message(self.rank, 1, large);
    Stream stream(self.runtime);
    const Event sent = self.world.send(values, self.right(), 1, stream);
    std::this_thread::sleep_for(20ms);
    send(self, self.right(), 2, 3);
    expect_message(self, self.left(), 2, 3);
    EXPECT_FALSE(sent.poll());
    self.world.barrier();
    expect_message(self, self.left(), 1, large);
    sent.wait();
  });
}

TEST_P(Messages, InABatchCannotDeadlock) {
  run(3, [](Rank& self) {
    Stream stream(self.runtime);
    for (const CallOptions& how : {CallOptions(), CallOptions(stream)}) {
      constexpr int tags = 50;
      const auto count_of = [](int tag) {
        return tag % 25 == 0 ? large : static_cast<std::size_t>(tag);
      };
      std::deque<Values> sent;
      std::deque<Values> taken;
      std::vector<Send> sends;
      std::vector<Receive> receives;
      for (int peer = 0; peer < self.size; ++peer) {
        for (int tag = 0; tag < tags; ++tag) {
          sends.push_back({sent.emplace_back(message(self.rank, tag, count_of(tag))), peer, tag});
          receives.insert(receives.begin(), {taken.emplace_back(count_of(tag)), peer, tag});
        }
      }
      self.world.batch_send_receive(sends, receives, how).wait();
      for (int i = 0; i < self.size * tags; ++i)
        EXPECT_TRUE(taken[i] == message(i / tags, i % tags, count_of(i % tags))) << i;
      self.world.batch_send_receive({}, {}, how).wait();
    }
  });
}

TEST_P(Messages, ThatAreSmallDoNotWaitForAReceiverInABarrier) {
  run(2, [](Rank& self) {
    constexpr int messages = 500;  // Far more than a link holds, and less than a receiver keeps.
    for (int tag = 0; tag < messages; ++tag) send(self, self.right(), tag, 4);
    self.world.barrier();
    for (int tag = messages - 1; tag >= 0; --tag) expect_message(self, self.left(), tag, 4);
  });
}

TEST_P(Messages, BeyondWhatAReceiverKeepsWaitForItAndStayInOrder) {
  run(2, {.buffer_mib = 1}, [](Rank& self) {
    constexpr int messages = 5000;
    if (self.rank == 1) std::this_thread::sleep_for(50ms);
    for (int index = 0; index < messages; ++index) {
      if (self.rank == 0) send(self, 1, 0, index % 50);
      if (self.rank == 1) expect_message(self, 0, 0, index % 50);
    }
  });
}

TEST_P(Messages, InSharedMemoryMayBeOverwrittenOnceSent) {
  run(2, [](Rank& self) {
    const SharedMemory memory = self.runtime.allocate(large * sizeof(int));
    for (std::size_t count = 1; count < large; count *= 5) {
      if (self.rank == 0) {
        std::ranges::copy(message(0, 0, count), memory.as<int>().begin());
        self.world.send(memory.as<int>().first(count), 1);
        std::ranges::fill(memory.as<int>().first(count), 0);
      } else {
        expect_message(self, 0, 0, count);
      }
    }
  });
}

TEST_P(Messages, OutliveTheirSender) {
  run(2, [](Rank& self) {
    if (self.rank == 0) {
      send(self, 1, 0, 5);
      self.leave();
    }
    self.meet();
    if (self.rank == 1) expect_message(self, 0, 0, 5);
  });
}

TEST_P(Messages, FlowFromSeveralThreadsBesideCollectives) {
  run(2, [](Rank& self) {
    run_threads(5, [&](int thread) {
      for (std::size_t round = 0; round < 40; ++round) {
        const std::size_t count = round * round * 31;
        if (thread == 4) {
          check(self, {.count = count});
        } else if (thread % 2 == 0) {
          send(self, self.right(), thread / 2, count);
        } else {
          expect_message(self, self.left(), thread / 2, count);
        }
      }
    });
  });
}

HOSTED_SUITE(Streams);

TEST_P(Streams, RunEveryCollective) {
  run(3, [](Rank& self) {
    Stream stream(self.runtime);
    for (const std::size_t count : {0, 9001})
      check_every_collective(self, {.count = count, .stream = &stream});
  });
}

TEST_P(Streams, KeepTheirOwnCopyOfTheCounts) {
  run(2, [](Rank& self) {
    Stream stream(self.runtime);
    const Values own(self.rank + 1, self.rank + 5);
    Values all(3);
    Counts counts{1, 2};
    if (self.rank == 1) self.meet();
    self.world.all_gather_v(own, all, {counts}, stream);
    std::ranges::fill(counts, 0);
    if (self.rank == 0) self.meet();
    stream.synchronize();
    EXPECT_THAT(all, testing::ElementsAre(5, 6, 6));
  });
}

TEST_P(Streams, RunTheHostsWorkInItsPlace) {
  run(2, [](Rank& self) {
    Stream stream(self.runtime);
    Values values{1};
    if (self.rank == 1) self.meet();
    self.world.all_reduce(values, values, Op::sum, stream);
    stream.run([&] { return (values[0] *= 3) > 10; });
    self.world.all_reduce(values, values, Op::sum, stream);
    if (self.rank == 0) self.meet();
    stream.synchronize();
    EXPECT_EQ(values[0], 2 * 3 * 3 * 2);

    stream.run([]() -> bool { throw Error(ErrorKind::system, "no room"); });
    stream.run([&] { return (values[0] = 0) == 0; });
    EXPECT_FAILS(system, "no room", stream.synchronize());
    EXPECT_NE(values[0], 0);
  });
}

TEST_P(Streams, ProgressWhileNobodyWaits) {
  run(3, [](Rank& self) {
    Stream stream(self.runtime);
    const Sum sum(self.world, 0, large, stream);
    eventually([&] { return sum.event.poll(); });
    EXPECT_TRUE(sum.is_right());
  });
}

TEST_P(Streams, HoldWorkBehindAnEventOfAnotherStream) {
  run(2, [](Rank& self) {
    if (self.rank == 1) {
      self.meet();
      send(self, 0, 0, 8);
      Values echo(8);
      self.world.receive(echo, 0);
      EXPECT_EQ(echo, message(1, 0, 8));
      return;
    }
    Stream first(self.runtime);
    Stream second(self.runtime);
    Values values(8);
    self.world.receive(values, 1, 0, nullptr, first);
    second.wait_for(Event());
    second.wait_for(first.record());
    const Event echoed = self.world.send(values, 1, 0, second);
    std::this_thread::sleep_for(20ms);
    EXPECT_FALSE(echoed.poll());
    self.meet();
    second.synchronize();
    EXPECT_TRUE(echoed.poll());
  });
}

TEST_P(Streams, RunCollectivesInCallOrderHoweverRanksSpreadThem) {
  run(3, [](Rank& self) {
    std::array streams{Stream(self.runtime), Stream(self.runtime), Stream(self.runtime)};
    std::deque<Sum> sums;
    for (int call = 0; call < 200; ++call) {
      const std::size_t choice = scattered_element(DataType::uint8, self.rank, call) % 13;
      sums.emplace_back(self.world, call, call * call,
                        choice == 0 ? CallOptions() : CallOptions(streams[choice % 3]));
    }
    for (; !sums.empty(); sums.pop_back()) EXPECT_TRUE(sums.back().is_right());
  });
}

TEST_P(Streams, OfManyCommunicatorsShareOneDeviceThreadInAnyOrder) {
  const auto make_runtime = [] { return Runtime({.device_threads = 1}); };
  run_job({.hosting = GetParam(), .make_runtime = make_runtime}, [](Rank& self) {
    constexpr int count = 12;
    std::deque<Communicator> groups;
    std::deque<Stream> streams;
    std::deque<Sum> sums;
    for (int i = 0; i < count; ++i) groups.push_back(*self.world.split(0));
    for (int i = 0; i < count; ++i) {
      const int group = self.rank == 0 ? i : count - 1 - i;
      sums.emplace_back(groups[group], group, 100'000, streams.emplace_back(self.runtime));
    }
    for (const Sum& sum : sums) {
      eventually([&] { return sum.event.poll(); });
      EXPECT_TRUE(sum.is_right());
    }
  });
}

TEST_P(Streams, CallEachCallbackOnceThoughOneThrows) {
  run(2, [](Rank& self) {
    Stream stream(self.runtime);
    std::atomic<int> calls = 0;
    const auto count = [&](const std::exception_ptr& error) {
      EXPECT_FALSE(error);
      ++calls;
      throw std::runtime_error("dropped");
    };
    for (int round = 1; round <= 100; ++round) {
      const Event event = self.world.barrier(stream);
      event.on_completion(count);
      event.on_completion(count);
    }
    eventually([&] { return calls >= 200; });
    const Event ended = stream.record();
    ended.wait();
    Event().on_completion(count);
    EXPECT_EQ(calls, 201);
    ended.on_completion(count);
    eventually([&] { return calls == 202; });
  });
}

TEST_P(Streams, LetACallbackMakeFurtherCallsOnTheOnlyDeviceThread) {
  const auto make_runtime = [] { return Runtime({.device_threads = 1}); };
  run_job({.hosting = GetParam(), .make_runtime = make_runtime}, [](Rank& self) {
    Stream stream(self.runtime);
    std::atomic<bool> done = false;
    std::optional<Sum> sum;
    // Only rank 0 calls from a callback: ranks that share the thread could not both wait on it.
    const auto go_on = [&](const std::exception_ptr& /*error*/) {
      check(self, {.collective = Collective::all_gather, .count = 50});
      check(self, {.collective = Collective::all_to_all, .count = 50, .stream = &stream});
      sum.emplace(self.world, 0, 100, stream);
      done = true;
    };
    if (self.rank == 0) self.world.barrier(stream).on_completion(go_on);
    self.meet();
    if (self.rank == 1) {
      self.world.barrier();
      go_on(nullptr);
    }
    eventually([&] { return done.load(); });
    EXPECT_TRUE(sum->is_right());
  });
}

// In processes, since the runtime's last thread outlives the test by a moment.
TEST(Callbacks, MayDropTheLastHandles) {
  run_job({.hosting = Hosting::processes}, [](Rank& self) {
    if (self.rank == 1) {
      self.meet();
      self.world.barrier();
      return;
    }
    struct Handles {
      Runtime runtime;
      Communicator world;
      Stream stream{runtime};
    };
    auto handles = std::make_unique<Handles>(std::move(self.runtime), std::move(self.world));
    std::atomic<bool> dropped = false;
    handles->world.barrier(handles->stream).on_completion([&](const std::exception_ptr& error) {
      EXPECT_FALSE(error);
      handles.reset();
      dropped = true;
    });
    self.meet();
    eventually([&] { return dropped.load(); });
  });
}

TEST_P(Streams, FailWhatIsBehindAFailureAndWorkAgainOnceSynchronized) {
  run(2, [](Rank& self) {
    Communicator doomed = *self.world.split(0);
    Stream stream(self.runtime);
    Values values(1);
    std::atomic<bool> told = false;
    const Event first = doomed.receive(values, self.left(), 0, nullptr, stream);
    first.on_completion([&](const std::exception_ptr& error) { told = error != nullptr; });
    const Event behind = stream.record();
    self.meet();
    if (self.rank == 0) doomed.abort();
    EXPECT_FAILS(aborted, "rank 0 aborted", behind.wait());
    EXPECT_FAILS(aborted, "rank 0 aborted", first.poll());
    EXPECT_FAILS(aborted, "synchronized", self.world.barrier(stream));
    EXPECT_FAILS(aborted, "rank 0 aborted", stream.synchronize());
    eventually([&] { return told.load(); });
    check(self, {.count = 10, .stream = &stream});
  });
}

}  // namespace
}  // namespace plait
