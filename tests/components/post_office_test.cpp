#include <list>
#include <random>

#include "tests/components/dispatcher_fixture.hpp"

namespace plait::kit {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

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
    batch.transfers[0] = {.sends = sends,
                          .peer = other,
                          .tag = tag,
                          .buffer = batch.data,
                          .received = &batch.received};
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

TEST_F(PostOfficeTest, AMessageGoesToTheOldestReceiveWhetherThatNamesItsSourceOrNot) {
  connect_all();
  std::vector<const Batch*> posted;
  for (const int from : {any_rank, 1, any_rank, 1}) posted.push_back(&receive(0, from, 0, 1));
  for (int value = 0; value < 4; ++value) send(1, 0, 0, {value});
  settle();
  for (int value = 0; value < 4; ++value) EXPECT_THAT(posted[value]->data, ElementsAre(value));
}

TEST_F(PostOfficeTest, AReceiveFromAnyRankTakesTheOldestMessageOfItsTag) {
  connect_all();
  receive(0, 1, 99, 1);  // Keeps rank 0 taking frames.
  send(1, 0, 6, {60});
  for (int value = 0; const int from : {2, 1, 2, 1}) {
    send(from, 0, 5, {value++});
    settle();
  }
  for (int value = 0; value < 4; ++value)
    EXPECT_THAT(receive(0, any_rank, 5, 1).data, ElementsAre(value));
  EXPECT_FALSE(receive(0, any_rank, 5, 1).done);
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
