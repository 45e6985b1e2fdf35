// One rank meets peers that the test plays, through a host's store and through the built-in one.

#include "interfaces/collective/rendezvous.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <map>

#include "apps/kit/component_test.hpp"
#include "components/transport_manager/transport_manager.hpp"
#include "interfaces/collective/encoding.hpp"
#include "interfaces/schemas/peers.capnp.h"
#include "plait/store.hpp"
#include "platform/net/packet.hpp"
#include "platform/net/packet_socket.hpp"

namespace plait::kit {
namespace {

using namespace std::chrono_literals;
using schema::StorePacket;
using testing::ElementsAre;

/// A `get` of what nobody has set waits on the test's clock.
struct MapStore final : Store {
  explicit MapStore(SteppedScheduler& clock) : scheduler(clock) {}

  void set(const std::string& key, const std::string& value) override { values[key] = value; }
  std::optional<std::string> get(const std::string& key, Milliseconds timeout) override {
    ++gets;
    if (timeout > 0ms && !values.contains(key)) on_wait(key);
    if (values.contains(key)) return values[key];
    scheduler.advance(timeout);
    return std::nullopt;
  }

  SteppedScheduler& scheduler;
  std::map<std::string, std::string> values;
  std::function<void(const std::string& key)> on_wait = [](const std::string& /*key*/) {};
  int gets = 0;
};

class RendezvousTest : public ComponentTest {
 public:
  static constexpr const char* root = "unix:root";

  RendezvousTest() { start_own(add_transport_manager); }

  template <class Fill>
  std::shared_ptr<Rendezvous> open(Seat seat, Fill fill) {
    const Answer answer = ask(Payload::make<schema::OpenRendezvous>([&](auto request) {
      request.setRank(seat.rank);
      request.setSize(seat.size);
      request.setName("job");
      request.setTimeoutMs(5000);
      fill(request);
    }));
    return node().handles.take<Rendezvous>(
        answer.get().as<schema::OpenRendezvous::Reply>().getRendezvous());
  }

  std::shared_ptr<Rendezvous> at_hosts_store(Seat seat) {
    return open(seat, [&](auto request) {
      request.initGiven().setStore(node().handles.put<Store>(store));
      request.getGiven().setHost("here");
    });
  }

  std::shared_ptr<Rendezvous> at_builtin_store(Seat seat) {
    return open(seat, [&](auto request) {
      auto point = request.initBuiltin();
      point.setUnixAddress(root);
      point.setOpenedByRank0(true);
      if (seat.rank == 0) point.initAddressesToOpen(1).set(0, root);
    });
  }

  /// All that a rank other than 0 sets in a meeting.
  static std::map<std::string, std::string> part_of(int rank, const std::string& card,
                                                    int meeting = 0) {
    const auto key = [&](const char* kind) {
      return fmt::format("plait/job/{}/{}/{}", meeting, kind, rank);
    };
    return {{key("card"), card}, {key("answer"), "1"}, {key("seen"), "1"}};
  }

  /// A peer that has greeted the built-in store.
  std::unique_ptr<PacketSocket> arrive(Seat seat) {
    auto peer = std::make_unique<PacketSocket>(network.connect(root), 4096);
    peer->send(serialize<StorePacket>([&](auto packet) {
      packet.initHello().setRank(seat.rank);
      packet.getHello().setSize(seat.size);
    }));
    scheduler.run();
    return peer;
  }

  /// The failure among what the store has sent to the peer.
  std::string failure_heard_by(PacketSocket& peer) {
    scheduler.run();
    while (const auto received = peer.receive()) {
      const Packet packet(received->bytes);
      if (packet.as<StorePacket>().isFailure())
        return packet.as<StorePacket>().getFailure().getText();
    }
    return "";
  }

  std::shared_ptr<MapStore> store = std::make_shared<MapStore>(scheduler);
};

TEST_F(RendezvousTest, Rank0CollectsEachSwapsCardsWithAFewLooksForEachRank) {
  constexpr int size = 100;
  const auto rendezvous = at_hosts_store({0, size});
  EXPECT_EQ(rendezvous->enter([] {}), "");
  for (int swap = 0; swap < 2; ++swap) {
    std::vector<std::string> cards;
    cards.reserve(size);
    for (int rank = 0; rank < size; ++rank) cards.push_back(fmt::format("{} of {}", swap, rank));
    for (int rank = 1; rank < size; ++rank)
      store->values.merge(part_of(rank, std::to_string(swap + 1) + cards[rank], swap));
    EXPECT_EQ(rendezvous->swap(cards[0]), cards);
  }
  EXPECT_LT(store->gets, 2 * 5 * size);
  EXPECT_EQ(node().handles.size(), 0);
}

TEST_F(RendezvousTest, ARestartedRankWithdrawsItsOldCardAndGoesToTheNextMeeting) {
  store->values["plait/job/0/card/1"] = "1stale";
  store->on_wait = [&](const std::string& /*key*/) {
    store->values["plait/job/1/call"] = "1";
    store->values["plait/job/1/roster"] = serialize<schema::Roster>([&](auto roster) {
      roster.initCards(2).set(0, data_of("1root"));
      roster.getCards().set(1, data_of(store->values.at("plait/job/1/card/1")));
    });
  };
  EXPECT_THAT(at_hosts_store({1, 2})->swap("fresh"), ElementsAre("root", "fresh"));
  EXPECT_EQ(store->values.at("plait/job/0/seen/1"), "withdrawn");
}

TEST_F(RendezvousTest, ATimeoutNamesTheMissingRanksAndTellsThoseWhoCame) {
  store->values.merge(part_of(2, "1two"));
  const TimePoint start = scheduler.now();
  EXPECT_TRUE(fails(
      [&] {
        at_hosts_store({0, 3})->swap("zero");
      },
      ErrorKind::timeout, "rank 1 of 3 did not come"));
  EXPECT_EQ(scheduler.now() - start, 5s);
  EXPECT_TRUE(Packet(store->values.at("plait/job/0/roster")).as<schema::Roster>().isFailure());
}

TEST_F(RendezvousTest, ACardOfAnotherSwapIsRefused) {
  store->values.merge(part_of(1, "2contact"));
  EXPECT_TRUE(fails(
      [&] {
        at_hosts_store({0, 2})->swap("card");
      },
      ErrorKind::peer_lost, "rank 1 is at another step"));
}

TEST_F(RendezvousTest, ADeathOnThisHostIsSeenLongBeforeTheTimeout) {
  auto peer = network.listen("unix:peer");
  store->values["plait/job/0/sign/1"] = "here unix:peer 1";
  store->on_wait = [&](const std::string& /*key*/) { peer.reset(); };
  const TimePoint start = scheduler.now();
  EXPECT_TRUE(fails(
      [&] {
        at_hosts_store({0, 2})->swap("zero");
      },
      ErrorKind::peer_lost, "rank 1 was lost"));
  EXPECT_LT(scheduler.now() - start, 1s);
  EXPECT_TRUE(store->values.contains("plait/job/0/lost"));
}

TEST_F(RendezvousTest, Rank0HostsTheBuiltinStoreAndSwapsThroughIt) {
  network.deliver_in_pieces(29);
  const auto rendezvous = at_builtin_store({0, 2});
  const auto peer = arrive({1, 2});
  for (const auto& entry : part_of(1, "1one")) {
    peer->send(serialize<StorePacket>([&](auto packet) {
      packet.initSet().setKey(entry.first);
      packet.getSet().setValue(data_of(entry.second));
    }));
  }
  rendezvous->enter([] {});
  EXPECT_THAT(rendezvous->swap("zero"), ElementsAre("zero", "one"));
}

TEST_F(RendezvousTest, APeerThatHangsUpFailsTheSwap) {
  const auto rendezvous = at_builtin_store({0, 3});
  rendezvous->enter([] {});
  arrive({2, 3}).reset();
  EXPECT_TRUE(fails([&] { rendezvous->swap("zero"); }, ErrorKind::peer_lost, "rank 2 was lost"));
}

TEST_F(RendezvousTest, AFailureReachesThePeersAndTheStoreThenCloses) {
  auto rendezvous = at_builtin_store({0, 3});
  rendezvous->enter([] {});
  const auto peer = arrive({1, 3});
  rendezvous->report({ErrorKind::system, "no memory"});
  EXPECT_EQ(failure_heard_by(*peer), "rank 0 failed to start: no memory");
  EXPECT_THROW(network.listen(root), Error);
  rendezvous.reset();
  scheduler.run();
  EXPECT_NO_THROW(network.listen(root));
}

TEST_F(RendezvousTest, ASecondRank0AtTheAddressFailsBothJobs) {
  const auto first = at_builtin_store({0, 2});
  first->enter([] {});
  EXPECT_TRUE(fails(
      [&] {
        at_builtin_store({0, 2})->enter([] {});
      },
      ErrorKind::mismatch, "PLAIT_JOB"));
  EXPECT_TRUE(fails([&] { first->swap("zero"); }, ErrorKind::mismatch, "PLAIT_JOB"));
}

TEST_F(RendezvousTest, TheWaitForRank0EndsAtTheTimeoutOrWhenTheHostInterrupts) {
  EXPECT_TRUE(fails(
      [&] {
        at_builtin_store({1, 2})->enter([] {});
      },
      ErrorKind::timeout, "rank 0 did not come to unix:root"));
  const auto interrupt = [] { throw Error(ErrorKind::aborted, "interrupted"); };
  EXPECT_TRUE(fails(
      [&] {
        at_builtin_store({1, 2})->enter(interrupt);
      },
      ErrorKind::aborted, "interrupted"));
}

}  // namespace
}  // namespace plait::kit
