#include "apps/kit/conformance/link_suite.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <future>

#include "apps/kit/eventually.hpp"
#include "platform/net/packet_socket.hpp"
#include "platform/net/sockets.hpp"
#include "platform/os/random.hpp"
#include "platform/os/shared_heap.hpp"
#include "platform/threads/device_threads.hpp"

namespace plait::kit {
namespace {

constexpr LinkShape shape{.frame_bytes = 4096};

struct Content {
  Content(std::uint32_t number, std::size_t size) : signature{~size, number, ~number}, bytes(size) {
    for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<std::byte>((i % 251) + number);
  }

  bool try_send(Link& link) const {
    std::byte* room = link.reserve(bytes.size());
    if (room != nullptr) {
      std::ranges::copy(bytes, room);
      link.commit(signature, bytes.size());
    }
    link.flush();
    return room != nullptr;
  }

  [[nodiscard]] bool is_in(const Frame& frame) const {
    return frame.signature == signature &&
           std::ranges::equal(std::span(frame.data, frame.bytes), bytes);
  }

  Signature signature;
  std::vector<std::byte> bytes;
};

struct Host {
  explicit Host(const LinkType& type) : driver(type.make_driver({threads, *heap, *network})) {}

  DeviceThreads threads{1};
  std::shared_ptr<SharedHeap> heap = std::make_shared<SharedHeap>();
  std::unique_ptr<Network> network = system_network(threads.reactor());
  std::unique_ptr<LinkDriver> driver;
};

/// The two ends of a link.
struct Pair {
  explicit Pair(const LinkType& type)
      : over_tcp(type.like == LinkKind::tcp),
        near_host(type),
        other_host(type),
        far_host(type.like == LinkKind::same_process ? near_host : other_host) {
    std::tie(near, far) = connect(true);
  }

  std::pair<std::unique_ptr<Link>, std::unique_ptr<Link>> connect(bool finish_far_end) {
    const auto listener =
        far_host.network->listen(over_tcp ? "tcp:127.0.0.1:0" : "unix:plait-test-" + random_hex(8));
    PacketSocket caller(near_host.network->connect(listener->address()), 65536);
    std::unique_ptr<Socket> accepted;
    require(eventually([&] { return (accepted = listener->accept()) != nullptr; }), "a connection");
    PacketSocket called(std::move(accepted), 65536);
    const auto near_end = near_host.driver->begin(shape);
    const auto far_end = far_host.driver->begin(shape);
    const LinkEnd::Offer hello = near_end->offer();
    pass(far_end->offer(), called, caller, *near_end);
    pass(hello, caller, called, *far_end);
    return {near_end->finish(caller.release()),
            finish_far_end ? far_end->finish(called.release()) : nullptr};
  }

  static void pass(const LinkEnd::Offer& offer, PacketSocket& from, PacketSocket& to,
                   LinkEnd& end) {
    from.send(offer.bytes, offer.descriptors);
    std::optional<PacketSocket::Received> packet;
    eventually([&] { return from.flush() && (packet = to.receive()).has_value(); });
    end.take(packet.value().bytes, std::move(packet->descriptors));
  }

  /// Polls, and keeps both ends flushing meanwhile.
  template <class Condition>
  bool soon(Condition holds) {
    return eventually([&] {
      if (near) near->flush();
      far->flush();
      return holds();
    });
  }

  bool send(Link& link, const Content& content) {
    return soon([&] { return content.try_send(link); });
  }

  bool receive(Link& link, const Content& content) {
    Frame frame;
    return soon([&] { return link.peek(frame); }) && content.is_in(frame) && link.release();
  }

  /// Sends from shared memory if the link would, and otherwise a copy.
  std::optional<std::uint64_t> lend(const Content& content) {
    const std::size_t bytes = content.bytes.size();
    loan = std::static_pointer_cast<std::byte>(near_host.heap->allocate(bytes));
    std::ranges::copy(content.bytes, loan.get());
    if (!near->reserve(bytes) || !near->sends_in_place(loan.get(), bytes, true)) {
      require(send(*near, content), "room for a first frame");
      return std::nullopt;
    }
    return near->send_in_place({content.signature, loan.get(), bytes});
  }

  /// Whether `event` ends a sleep of the far end.
  template <class Event>
  bool wakes_far_end(Event event) {
    const std::uint32_t rings = far_host.threads.rings();
    far->request_wake();
    event();
    return eventually([&] {
      near->flush();
      return far_host.threads.rings() != rings;
    });
  }

  bool over_tcp;
  Host near_host;
  Host other_host;
  Host& far_host;
  std::shared_ptr<std::byte> loan;
  std::unique_ptr<Link> near;
  std::unique_ptr<Link> far;
};

void half_open_counts_as_closed(Pair& pair) {
  const auto [link, none] = pair.connect(false);
  require(eventually([&link = link] { return link->closed(); }),
          "the other end to count as closed");
}

void every_size_arrives(Pair& pair) {
  for (const std::size_t size : {0, 1, 31, 32, 33, 64, 65, 2048, 4095, 4096}) {
    const Content content(size, size);
    require(pair.send(*pair.near, content) && pair.receive(*pair.far, content) &&
                pair.send(*pair.far, content) && pair.receive(*pair.near, content),
            "a frame of " + std::to_string(size) + " bytes to go there and back");
  }
}

void takes_the_guaranteed_frames(Pair& pair) {
  constexpr std::size_t bytes = shape.frame_bytes;
  for (std::uint32_t i = 0; i < Link::guaranteed_frames; ++i)
    require(pair.send(*pair.near, {i, bytes}) && pair.send(*pair.far, {i + 10, bytes}), "room");
  for (std::uint32_t i = 0; i < Link::guaranteed_frames; ++i) {
    require(pair.receive(*pair.far, {i, bytes}) && pair.receive(*pair.near, {i + 10, bytes}),
            "the frames in order");
  }
}

void asking_may_be_repeated(Pair& pair) {
  Frame frame;
  pair.near->reserve(1000);
  pair.near->flush();
  require(!pair.far->peek(frame), "no frame from room that was only reserved");
  require(pair.send(*pair.near, {1, 8}) && pair.send(*pair.near, {2, 8}), "room");
  require(pair.soon([&] { return pair.far->peek(frame); }) && pair.receive(*pair.far, {1, 8}),
          "the first frame again from a second peek");
}

void a_full_link_loses_nothing(Pair& pair) {
  std::uint32_t sent = 0;
  while (Content(sent, shape.frame_bytes).try_send(*pair.far))
    require(++sent < 100'000, "the link to become full");
  const auto drain = [&] {
    for (std::uint32_t i = 0; i < sent; ++i)
      require(pair.receive(*pair.near, {i, shape.frame_bytes}), "every frame, in order");
  };
  require(pair.wakes_far_end(drain) && pair.send(*pair.far, {0, 1}), "a ring, and then room");
}

void wakes_a_sleeper(Pair& pair) {
  for (std::uint32_t i = 0; i < 3; ++i) {
    require(pair.wakes_far_end([&] { Content(i, 8).try_send(*pair.near); }) &&
                pair.receive(*pair.far, {i, 8}),
            "a ring for a frame");
  }
  require(pair.wakes_far_end([&] { pair.near->close(); }), "a ring for the close");
}

void frames_outlive_their_sender(Pair& pair) {
  require(pair.send(*pair.near, {1, 100}) && pair.soon([&] { return pair.near->flush(); }), "room");
  require(!pair.far->closed(), "an open link");
  pair.near.reset();
  require(pair.receive(*pair.far, {1, 100}), "the frame");
  require(pair.soon([&] { return pair.far->closed(); }), "a closed link");
  Content(2, 8).try_send(*pair.far);
}

void returned_bytes_are_free(Pair& pair) {
  const Content content(1, shape.frame_bytes);
  const auto ticket = pair.lend(content);
  const auto is_back = [&] { return !ticket || pair.near->returned(*ticket); };
  if (is_back()) std::memset(pair.loan.get(), 0, shape.frame_bytes);
  require(pair.receive(*pair.far, content), "the frame as it was sent");
  require(pair.soon([&] { return is_back() && pair.near->flush(); }), "the loan to come back");
}

void a_revoked_loan_is_noticed(Pair& pair) {
  const Content content(1, shape.frame_bytes);
  pair.lend(content);
  Frame frame;
  require(pair.soon([&] { return pair.far->peek(frame); }), "the frame");
  pair.near->close();
  std::memset(pair.loan.get(), 0, shape.frame_bytes);
  require(content.is_in(frame) || !pair.far->release(), "the frame as it was sent, or a warning");
}

void wakes_after_a_stream(Pair& pair) {
  for (std::uint32_t i = 0; i < 100; ++i)
    require(pair.send(*pair.near, {i, i}) && pair.receive(*pair.far, {i, i}), "every frame");
  wakes_a_sleeper(pair);
}

/// Sends a run of call 1, for which the far end has room if it expects that call.
void send_a_run(Pair& pair, std::uint32_t expected_call) {
  const Content content(1, (40 * shape.frame_bytes) + 100);
  std::vector<std::byte> room(content.bytes.size());
  const std::vector<std::byte> untouched = room;
  std::span<const std::byte> unsent = content.bytes;
  std::vector<std::byte> received;
  pair.near->will_send(unsent);
  pair.far->will_receive(Content(expected_call, room.size()).signature, room);
  const auto is_done = [&] {
    for (std::size_t bytes = 0; (bytes = std::min(unsent.size(), shape.frame_bytes)) > 0;
         unsent = unsent.subspan(bytes)) {
      std::byte* to = pair.near->reserve(bytes);
      if (to == nullptr) break;
      if (bytes >= Link::least_in_place_bytes &&
          pair.near->sends_in_place(unsent.data(), bytes, true)) {
        pair.near->send_in_place({content.signature, unsent.data(), bytes});
      } else {
        std::memcpy(to, unsent.data(), bytes);
        pair.near->commit(content.signature, bytes);
      }
    }
    for (Frame frame; pair.far->peek(frame);) {
      received.insert(received.end(), frame.data, frame.data + frame.bytes);
      require(pair.far->release(), "a frame that stays good");
    }
    return received.size() >= room.size() && pair.near->flush();
  };
  require(pair.soon(is_done) && received == content.bytes, "the run as it was sent");
  require(expected_call == 1 || room == untouched, "no write to the room of another call");
}

void streams_both_ways(Pair& pair) {
  constexpr std::uint32_t count = 1000;
  const auto content = [](std::uint32_t number) { return Content(number, number * 37 % 300); };
  const auto stream = [&](Link& link) {
    std::uint32_t sent = 0;
    std::uint32_t received = 0;
    const auto is_done = [&] {
      while (sent < count && content(sent).try_send(link)) ++sent;
      for (Frame frame; link.peek(frame);)
        require(content(received++).is_in(frame) && link.release(), "every frame, in order");
      return link.flush() && sent == count && received == count;
    };
    require(eventually(is_done), "all frames to get through");
  };
  auto other = std::async(std::launch::async, [&] { stream(*pair.far); });
  stream(*pair.near);
  other.get();
}

}  // namespace

Checks link_suite(const LinkType& type) {
  const auto check = [&](const char* name, void (*body)(Pair&)) {
    return Check{"link " + type.name, name, [type, body] {
                   Pair pair(type);
                   body(pair);
                 }};
  };
  return {check("AnEndThatIsDroppedHalfOpenCountsAsClosed", half_open_counts_as_closed),
          check("FramesOfEverySizeArriveWithTheirSignature", every_size_arrives),
          check("BothEndsSendTheGuaranteedFramesBeforeEitherReceives", takes_the_guaranteed_frames),
          check("ReservingAndPeekingMayBeRepeated", asking_may_be_repeated),
          check("AFullLinkLosesNothingAndWakesItsSenderWhenThereIsRoom", a_full_link_loses_nothing),
          check("EachFrameAndTheCloseWakeASleeper", wakes_a_sleeper),
          check("FramesOutliveTheEndThatSentThem", frames_outlive_their_sender),
          check("BytesThatAreReturnedMayBeOverwritten", returned_bytes_are_free),
          check("ALoanThatIsTakenBackIsNeverAcceptedAsGarbage", a_revoked_loan_is_noticed),
          check("ASleeperIsWokenAfterManyFramesInOneDirection", wakes_after_a_stream),
          check("ARunArrivesWhole", [](Pair& pair) { send_a_run(pair, 1); }),
          check("ARunOfAnotherCallLeavesTheRoomAlone", [](Pair& pair) { send_a_run(pair, 2); }),
          check("TwoThreadsStreamBothWays", streams_both_ways)};
}

}  // namespace plait::kit
