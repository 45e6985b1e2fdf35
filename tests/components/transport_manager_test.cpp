#include "components/transport_manager/transport_manager.hpp"

#include <numeric>

#include "apps/kit/component_test.hpp"
#include "components/transport_manager/budget.hpp"
#include "components/transport_manager/links/ring_link.hpp"
#include "interfaces/collective/encoding.hpp"
#include "interfaces/collective/group.hpp"
#include "interfaces/host/actor_names.hpp"
#include "interfaces/schemas/peers.capnp.h"
#include "platform/net/packet.hpp"
#include "platform/net/packet_socket.hpp"
#include "platform/os/memory.hpp"

namespace plait::kit {
namespace {

using namespace std::chrono_literals;
using schema::StorePacket;

constexpr std::size_t budget_bytes = std::size_t{16} << 20U;

Topology one_server(int size) {
  Topology::Server server(size);
  std::iota(server.begin(), server.end(), 0);
  return {.super_pods = {{server}}};
}

Signature all_reduce(std::uint32_t number, std::uint64_t count) {
  return {count, number, Signature::form_of(Collective::all_reduce, DataType::fp32, Op::sum, 0)};
}

/// Each rank has a transport manager of its own, and every packet arrives in pieces.
class TransportManagerTest : public ComponentTest {
 public:
  struct Rank {
    std::shared_ptr<Group> group;
    Handle handle;
    Payload opened;
  };

  TransportManagerTest() {
    network.deliver_in_pieces(29);
    mock("witness").subscribe<schema::LinkOpened>([this](auto) { ++links_opened; });
    mock("witness").subscribe<schema::GroupFailed>([this](auto) { ++failures_announced; });
  }

  template <class Request, class Fill>
  Answer request(int rank, Fill fill) {
    return node(rank).ask(actors::transport_manager, Payload::make<Request>([&](auto message) {
                            message.setGroup(ranks[rank].handle);
                            fill(message);
                          }));
  }

  template <class Request>
  Answer tell(int rank) {
    Answer answer = request<Request>(rank, [](auto) {});
    scheduler.advance(10ms);
    return answer;
  }

  void open(int size) {
    for (int rank = 0; rank < size; ++rank) {
      const auto own = std::make_shared<Group>("world", rank, size, scheduler);
      Node& host = start_own(add_transport_manager);
      ranks.push_back({own, host.handles.put(own), {}});
      ranks.back().opened = tell<schema::OpenEndpoint>(rank).get();
    }
  }

  schema::Contact::Reader contact(int rank) {
    return ranks[rank].opened.as<schema::OpenEndpoint::Reply>().getContact();
  }

  Answer join(int rank) {
    const int size = group(rank).size();
    Answer answer = request<schema::Join>(rank, [&](schema::Join::Builder message) {
      auto contacts = message.initContacts(size);
      for (int peer = 0; peer < size; ++peer) contacts.setWithCaveats(peer, contact(peer));
      encode(one_server(size), message.initTopology());
      message.setBufferBytes(budget_bytes);
    });
    scheduler.run();
    return answer;
  }

  void join_all(int size) {
    open(size);
    std::vector<Answer> answers(size);
    for (int rank = 0; rank < size; ++rank) answers[rank] = join(rank);
    for (const Answer& answer : answers) answer.get();
  }

  /// Only sends the request.
  void want_links(int rank, Lane lane, const std::vector<int>& peers) {
    request<schema::OpenLinks>(rank, [&](auto message) {
      message.setLane(static_cast<std::uint8_t>(lane));
      message.setPeers(kj::arrayPtr(peers.data(), peers.size()));
    });
  }

  void stall(int rank, const Signature& signature) {
    group(rank).calls().record(signature);
    request<schema::ReportStall>(rank,
                                 [&](auto message) { encode(signature, message.initSignature()); });
    scheduler.run();
  }

  bool carries_a_frame(Lane lane, int from, int to) {
    Link* sender = group(from).link(lane, to);
    Link* receiver = group(to).link(lane, from);
    if (sender == nullptr || receiver == nullptr || sender->reserve(0) == nullptr) return false;
    sender->commit(all_reduce(from, to), 0);
    Frame frame;
    return receiver->peek(frame) && frame.signature == all_reduce(from, to) && receiver->release();
  }

  void expect_failure_from(int first_rank, ErrorKind kind, std::string_view text) {
    for (int rank = first_rank; rank < group(0).size(); ++rank) {
      EXPECT_TRUE(fails([&] { throw group(rank).cause(); }, kind, text)) << "on rank " << rank;
    }
  }

  Group& group(int rank) { return *ranks[rank].group; }

  std::vector<Rank> ranks;
  int links_opened = 0;
  int failures_announced = 0;
};

TEST_F(TransportManagerTest, ASingleRankJoinsAndLeaves) {
  join_all(1);
  EXPECT_NO_THROW(tell<schema::CloseEndpoint>(0).get());
  EXPECT_TRUE(failed(tell<schema::ReportFailure>(0), ErrorKind::internal, "no endpoint"));
}

TEST_F(TransportManagerTest, AJoinWaitsForItsNeighboursAndAllGetTheSameSizes) {
  open(3);
  const Answer early = join(2);
  const Answer middle = join(0);
  EXPECT_FALSE(early.given() || middle.given());
  const Answer last = join(1);
  for (const Answer& answer : {early, middle}) {
    EXPECT_EQ(answer.get().as<schema::Join::Reply>().getFrameBytes(),
              last.get().as<schema::Join::Reply>().getFrameBytes());
  }
}

TEST_F(TransportManagerTest, AJoinFailsIfANeighbourCannotBeReached) {
  open(2);
  node(1).bus.stop();
  EXPECT_TRUE(failed(join(0), ErrorKind::peer_lost, "rank 0 cannot reach rank 1"));
}

TEST_F(TransportManagerTest, OnlyTheWantedLinkOpensAndOnBothSides) {
  join_all(4);
  EXPECT_EQ(links_opened, 0);
  want_links(3, Lane::point_to_point, {1, 1});
  scheduler.run();
  EXPECT_EQ(links_opened, 2);
  EXPECT_TRUE(carries_a_frame(Lane::point_to_point, 1, 3));
  EXPECT_EQ(group(3).link_count(Lane::collective), 0);
  const std::size_t connections = network.connection_count();
  want_links(1, Lane::point_to_point, {3});
  scheduler.run();
  EXPECT_EQ(network.connection_count(), connections);
}

TEST_F(TransportManagerTest, WhenAllDialAtOnceEachPairGetsOneLink) {
  join_all(5);
  for (int rank = 0; rank < 5; ++rank) want_links(rank, Lane::collective, {4, 3, 2, 1, 0});
  scheduler.run();
  EXPECT_EQ(links_opened, 25);
  for (int from = 0; from < 5; ++from) {
    for (int to = 0; to < 5; ++to) EXPECT_TRUE(carries_a_frame(Lane::collective, from, to));
  }
}

/// The parameter is how many steps one dial is ahead of the other.
class CrossedDialTest : public TransportManagerTest, public testing::WithParamInterface<int> {};

INSTANTIATE_TEST_SUITE_P(Leads, CrossedDialTest, testing::Range(0, 24, 2));

TEST_P(CrossedDialTest, EndsInOneLinkWhoeverIsAhead) {
  join_all(2);
  for (const auto& [lane, first] : {std::pair(Lane::collective, 0), {Lane::point_to_point, 1}}) {
    want_links(first, lane, {1 - first});
    for (int i = 0; i < GetParam(); ++i) scheduler.step();
    want_links(1 - first, lane, {first});
    scheduler.run();
    EXPECT_TRUE(carries_a_frame(lane, 0, 1) && carries_a_frame(lane, 1, 0));
  }
  EXPECT_EQ(links_opened, 4);
}

TEST_F(TransportManagerTest, ARankThatLeavesClosesItsLinksAndFailsNobody) {
  join_all(3);
  want_links(1, Lane::collective, {0});
  scheduler.run();
  tell<schema::CloseEndpoint>(0).get();
  want_links(2, Lane::collective, {0});
  scheduler.advance(1s);
  EXPECT_TRUE(group(1).link(Lane::collective, 0)->closed());
  EXPECT_TRUE(group(2).has_left(0));
  EXPECT_EQ(failures_announced, 0);
}

TEST_F(TransportManagerTest, AFailureReachesEveryRankWithRankZeroGone) {
  join_all(12);
  tell<schema::CloseEndpoint>(0).get();
  group(7).fail({ErrorKind::aborted, "rank 7 gave up"});
  tell<schema::ReportFailure>(7);
  expect_failure_from(1, ErrorKind::aborted, "rank 7 gave up");
  EXPECT_EQ(failures_announced, 11);
}

TEST_F(TransportManagerTest, EveryRankHearsOfTheDeathOfRankZero) {
  join_all(12);
  node(0).bus.stop();
  scheduler.run();
  expect_failure_from(1, ErrorKind::peer_lost, "lost rank 0");
}

TEST_F(TransportManagerTest, BrokenConnectionsFailBothSides) {
  join_all(4);
  network.break_connections(contact(3).getLocalAddress());
  scheduler.run();
  expect_failure_from(0, ErrorKind::peer_lost, "lost rank");
}

TEST_F(TransportManagerTest, AStallFailsNobodyWhileTheCallsAgree) {
  join_all(3);
  stall(0, all_reduce(1, 8));
  stall(1, all_reduce(1, 8));
  group(2).calls().record(all_reduce(1, 8));
  scheduler.advance(1min);
  EXPECT_EQ(failures_announced, 0);
}

TEST_F(TransportManagerTest, AStallIsComparedEvenWithACallThatComesLater) {
  join_all(8);
  stall(0, all_reduce(1, 8));
  scheduler.advance(1s);
  group(3).calls().record(all_reduce(1, 9));
  scheduler.advance(1s);
  expect_failure_from(0, ErrorKind::mismatch, "(8 fp32, sum), but rank 3 called all_reduce #1 (9");
}

void expect_all_to_fit(int size, std::size_t bytes) {
  const Budget budget = divide_budget(one_server(size), bytes);
  const LinkShape& messages = budget.shape(Lane::point_to_point);
  const std::size_t collective_ring = ring_bytes(budget.shape(Lane::collective));
  const std::size_t rest = budget.scratch_bytes + (4 * messages.frame_bytes * size);
  const std::size_t allocated = ((size - 1) * round_up_to_pages(collective_ring)) +
                                (size * round_up_to_pages(ring_bytes(messages)));
  const std::size_t read = (size - 1) * (collective_ring + ring_bytes(messages));
  EXPECT_LE(allocated + rest, bytes) << size << " ranks";
  EXPECT_LE((2 * read) + rest, bytes) << size << " ranks";
}

TEST(Budget, AllLinksScratchAndUnmatchedMessagesFitUpTo32RanksForEachMiB) {
  for (const int mib : {1, 2, 3, 16, 64}) {
    for (int size = 2; size <= 32 * mib; ++size)
      expect_all_to_fit(size, static_cast<std::size_t>(mib) << 20U);
  }
}

class StoreTest : public ComponentTest {
 public:
  StoreTest() {
    network.deliver_in_pieces(5);
    start_own(add_transport_manager);
    host().get();
  }

  Answer host() {
    return ask(Payload::make<schema::HostStore>([](auto request) { request.setAddress(address); }));
  }

  template <class Fill>
  void say(PacketSocket& client, Fill fill) {
    client.send(serialize<StorePacket>(fill));
    scheduler.run();
  }

  static std::optional<Packet> hear(PacketSocket& client) {
    for (int piece = 0; piece < 1000; ++piece) {
      if (const auto received = client.receive()) return Packet(received->bytes);
    }
    return std::nullopt;
  }

  /// Throws the failure if that is what the client hears.
  static void expect(PacketSocket& client, StorePacket::Which kind) {
    const Packet packet = hear(client).value();
    if (packet.as<StorePacket>().isFailure()) throw decode(packet.as<StorePacket>().getFailure());
    EXPECT_EQ(packet.as<StorePacket>().which(), kind);
  }

  PacketSocket arrive(int rank, int size) {
    PacketSocket client(network.connect(address), 1000);
    say(client, [&](StorePacket::Builder packet) {
      packet.initHello().setRank(rank);
      packet.getHello().setSize(size);
    });
    expect(client, StorePacket::WELCOME);
    return client;
  }

  static constexpr const char* address = "unix:store";
};

TEST_F(StoreTest, AGetWaitsForItsKeyOrGivesUp) {
  PacketSocket reader = arrive(1, 2);
  PacketSocket writer = arrive(0, 2);
  say(reader, [](auto packet) { packet.setGet("key"); });
  EXPECT_FALSE(hear(reader));
  say(writer, [](auto packet) {
    packet.initSet().setKey("key");
    packet.getSet().setValue(data_of("value"));
  });
  EXPECT_EQ(text_of(hear(reader).value().as<StorePacket>().getValue()), "value");
  say(reader, [](auto packet) { packet.setGet("other"); });
  say(reader, [](auto packet) { packet.setGiveUp(); });
  expect(reader, StorePacket::ABSENT);
}

TEST_F(StoreTest, ARankClaimedTwiceFailsEveryone) {
  PacketSocket first = arrive(1, 3);
  EXPECT_TRUE(fails([&] { arrive(1, 3); }, ErrorKind::mismatch, "claim to be rank 1"));
  EXPECT_TRUE(fails([&] { expect(first, StorePacket::VALUE); }, ErrorKind::mismatch));
}

TEST_F(StoreTest, RanksMustAgreeOnTheirNumber) {
  const PacketSocket first = arrive(0, 3);
  EXPECT_TRUE(fails([&] { arrive(1, 4); }, ErrorKind::mismatch, "rank 0 expects 3"));
}

TEST_F(StoreTest, ARankThatVanishesFailsThoseWhoComeLater) {
  arrive(2, 3);
  scheduler.run();
  EXPECT_TRUE(fails([&] { arrive(0, 3); }, ErrorKind::peer_lost, "rank 2 was lost"));
}

TEST_F(StoreTest, AStrayClientIsDroppedWithoutHarm) {
  PacketSocket stray(network.connect(address), 1000);
  stray.send("GET / HTTP/1.1\r\n\r\n");
  scheduler.run();
  EXPECT_FALSE(hear(stray));
  EXPECT_NE(stray.ended(), "");
  EXPECT_NO_THROW(arrive(0, 1));
}

TEST_F(StoreTest, TheAddressIsFreeOnceAllHaveCome) {
  const PacketSocket first = arrive(0, 2);
  EXPECT_TRUE(failed(host(), ErrorKind::system, address));
  const PacketSocket second = arrive(1, 2);
  EXPECT_NO_THROW(host().get());
}

}  // namespace
}  // namespace plait::kit
