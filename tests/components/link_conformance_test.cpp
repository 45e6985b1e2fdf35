// What every link must do. A new driver joins with one line in `drivers`.

#include <algorithm>
#include <array>
#include <cstring>

#include "components/transport_manager/links/drivers.hpp"
#include "components/transport_manager/links/verbs.hpp"
#include "components/transport_manager/retry/session.hpp"
#include "platform/cpu_device.hpp"
#include "platform/device_threads.hpp"
#include "platform/packet_socket.hpp"
#include "platform/random.hpp"
#include "platform/sockets.hpp"
#include "platform/variables.hpp"
#include "tests/support/expectations.hpp"

namespace plait::kit {
namespace {

struct Driver {
  const char* name;
  std::unique_ptr<LinkDriver> (*make)(Device&, Network&);
  bool within_one_runtime;
  bool over_tcp = false;
  bool over_session = false;
};

template <auto make>
std::unique_ptr<LinkDriver> without_network(Device& device, Network& /*network*/) {
  return make(device);
}

constexpr std::array drivers{
    Driver{"same_process", without_network<same_process_driver>, true},
    Driver{"shared_memory", without_network<shared_memory_driver>, false},
    Driver{"tcp", without_network<tcp_driver>, false, true},
    Driver{"tcp_with_retry", without_network<tcp_driver>, false, true, true},
};

/// These need a device, which the guest of tests/rdma has.
std::vector<Driver> rdma_drivers() {
  if (!variable("PLAIT_TEST_RDMA")) return {};
  return {{"verbs", verbs_driver, false}};
}

void PrintTo(const Driver& driver, std::ostream* out) { *out << driver.name; }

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

class LinkTest : public testing::TestWithParam<Driver> {
 public:
  struct Host {
    DeviceThreads threads{1};
    CpuDevice device{{}, threads};
    std::unique_ptr<Network> network = system_network(threads.reactor());
    std::unique_ptr<LinkDriver> driver = GetParam().make(device, *network);
    std::vector<std::shared_ptr<Session>> sessions;

    ~Host() {
      for (const auto& session : sessions) session->end("the test is over");
    }

    std::unique_ptr<Socket> carry(std::unique_ptr<Socket> socket) {
      if (!GetParam().over_session) return socket;
      const auto session = sessions.emplace_back(std::make_shared<Session>(threads, [] {}));
      session->carry_on(std::move(socket));
      return session->make_socket();
    }
  };

  LinkTest() { std::tie(near, far) = connect(true); }

  std::pair<std::unique_ptr<Link>, std::unique_ptr<Link>> connect(bool finish_far_end) {
    const auto listener = far_host.network->listen(
        GetParam().over_tcp ? "tcp:127.0.0.1:0" : "unix:plait-test-" + random_hex(8));
    PacketSocket caller(near_host.carry(near_host.network->connect(listener->address())), 65536);
    std::unique_ptr<Socket> accepted;
    eventually([&] { return (accepted = listener->accept()) != nullptr; });
    PacketSocket called(far_host.carry(std::move(accepted)), 65536);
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

  /// Sends from shared memory, if the link would.
  std::optional<std::uint64_t> lend(const Content& content) {
    const std::size_t bytes = content.bytes.size();
    loan = std::static_pointer_cast<std::byte>(near_host.device.allocate_shared(bytes));
    std::ranges::copy(content.bytes, loan.get());
    if (!near->reserve(bytes) || !near->sends_in_place(loan.get(), bytes, true))
      return std::nullopt;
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

  Host near_host;
  Host other_host;
  Host& far_host = GetParam().within_one_runtime ? near_host : other_host;
  std::shared_ptr<std::byte> loan;
  std::unique_ptr<Link> near;
  std::unique_ptr<Link> far;
};

INSTANTIATE_TEST_SUITE_P(Drivers, LinkTest, testing::ValuesIn(drivers),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Rdma, LinkTest, testing::ValuesIn(rdma_drivers()),
                         testing::PrintToStringParamName());

TEST_P(LinkTest, AnEndThatIsDroppedHalfOpenCountsAsClosed) {
  const auto [link, none] = connect(false);
  EXPECT_TRUE(eventually([&link = link] { return link->closed(); }));
}

TEST_P(LinkTest, FramesOfEverySizeArriveWithTheirSignature) {
  for (const std::size_t size : {0, 1, 31, 32, 33, 64, 65, 2048, 4095, 4096}) {
    const Content content(size, size);
    EXPECT_TRUE(send(*near, content) && receive(*far, content)) << size;
    EXPECT_TRUE(send(*far, content) && receive(*near, content)) << size;
  }
}

TEST_P(LinkTest, BothEndsSendTheGuaranteedFramesBeforeEitherReceives) {
  for (std::uint32_t i = 0; i < Link::guaranteed_frames; ++i) {
    ASSERT_TRUE(send(*near, {i, shape.frame_bytes}) && send(*far, {i + 10, shape.frame_bytes}));
  }
  for (std::uint32_t i = 0; i < Link::guaranteed_frames; ++i) {
    ASSERT_TRUE(receive(*far, {i, shape.frame_bytes}) &&
                receive(*near, {i + 10, shape.frame_bytes}));
  }
}

TEST_P(LinkTest, ReservingAndPeekingMayBeRepeated) {
  Frame frame;
  near->reserve(1000);
  near->flush();
  EXPECT_FALSE(far->peek(frame));
  ASSERT_TRUE(send(*near, {1, 8}) && send(*near, {2, 8}));
  ASSERT_TRUE(soon([&] { return far->peek(frame); }));
  EXPECT_TRUE(receive(*far, {1, 8}));
}

TEST_P(LinkTest, AFullLinkLosesNothingAndWakesItsSenderWhenThereIsRoom) {
  std::uint32_t sent = 0;
  while (Content(sent, shape.frame_bytes).try_send(*far)) ASSERT_LT(++sent, 100'000);
  EXPECT_TRUE(wakes_far_end([&] {
    for (std::uint32_t i = 0; i < sent; ++i) ASSERT_TRUE(receive(*near, {i, shape.frame_bytes}));
  }));
  EXPECT_TRUE(send(*far, {0, 1}));
}

TEST_P(LinkTest, EachFrameAndTheCloseWakeASleeper) {
  for (std::uint32_t i = 0; i < 3; ++i) {
    EXPECT_TRUE(wakes_far_end([&] { Content(i, 8).try_send(*near); }));
    EXPECT_TRUE(receive(*far, {i, 8}));
  }
  EXPECT_TRUE(wakes_far_end([&] { near->close(); }));
}

TEST_P(LinkTest, FramesOutliveTheEndThatSentThem) {
  ASSERT_TRUE(send(*near, {1, 100}) && soon([&] { return near->flush(); }));
  EXPECT_FALSE(far->closed());
  near.reset();
  EXPECT_TRUE(receive(*far, {1, 100}));
  EXPECT_TRUE(soon([&] { return far->closed(); }));
  EXPECT_NO_THROW(Content(2, 8).try_send(*far));
}

TEST_P(LinkTest, BytesThatAreReturnedMayBeOverwritten) {
  const Content content(1, shape.frame_bytes);
  const auto ticket = lend(content);
  if (!ticket) GTEST_SKIP() << "this link does not lend";
  if (near->returned(*ticket)) std::memset(loan.get(), 0, shape.frame_bytes);
  EXPECT_TRUE(receive(*far, content));
  EXPECT_TRUE(soon([&] { return near->returned(*ticket) && near->flush(); }));
}

TEST_P(LinkTest, ALoanThatIsTakenBackIsNeverAcceptedAsGarbage) {
  const Content content(1, shape.frame_bytes);
  if (!lend(content)) GTEST_SKIP() << "this link does not lend";
  Frame frame;
  ASSERT_TRUE(soon([&] { return far->peek(frame); }));
  near->close();
  std::memset(loan.get(), 0, shape.frame_bytes);
  EXPECT_TRUE(content.is_in(frame) || !far->release());
}

TEST_P(LinkTest, TwoThreadsStreamBothWays) {
  constexpr std::uint32_t count = 1000;
  const auto content = [](std::uint32_t number) { return Content(number, number * 37 % 300); };
  const auto stream = [&](Link& link) {
    std::uint32_t sent = 0;
    std::uint32_t received = 0;
    EXPECT_TRUE(eventually([&] {
      while (sent < count && content(sent).try_send(link)) ++sent;
      for (Frame frame; link.peek(frame);) {
        EXPECT_TRUE(content(received++).is_in(frame));
        EXPECT_TRUE(link.release());
      }
      return link.flush() && sent == count && received == count;
    }));
  };
  const std::jthread other([&] { stream(*far); });
  stream(*near);
}

}  // namespace
}  // namespace plait::kit
