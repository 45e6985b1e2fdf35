// What the RDMA link must do beyond the conformance suite.

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>

#include "apps/kit/expectations.hpp"
#include "components/transport_manager/links/verbs.hpp"
#include "components/transport_manager/links/verbs_wire.hpp"
#include "platform/net/sockets.hpp"
#include "platform/os/random.hpp"
#include "platform/os/shared_heap.hpp"
#include "platform/threads/device_threads.hpp"

namespace plait::kit {
namespace {

constexpr LinkShape shape{.frame_bytes = 256};

struct Host {
  DeviceThreads threads{1};
  std::shared_ptr<SharedHeap> heap = std::make_shared<SharedHeap>();
  std::unique_ptr<Network> network = system_network(threads.reactor());
  std::unique_ptr<LinkDriver> driver = verbs_driver({threads, *heap, *network});
};

bool send(Link& link, std::uint8_t value) {
  std::byte* room = link.reserve(shape.frame_bytes);
  if (room == nullptr) return false;
  std::memset(room, value, shape.frame_bytes);
  link.commit({}, shape.frame_bytes);
  return true;
}

bool receive(Link& link, std::uint8_t value) {
  Frame frame;
  return eventually([&] { return link.peek(frame); }) &&
         frame.data[frame.bytes - 1] == std::byte{value} && link.release();
}

/// A link whose peer is a bare wire and a socket, so that a test decides all that the peer does.
class VerbsLinkTest : public testing::Test {
 public:
  explicit VerbsLinkTest(bool encrypted = false)
      : own_shape{shape.frame_bytes, shape.frames, encrypted} {
    const auto listener = host.network->listen("unix:plait-test-" + random_hex(8));
    auto socket = host.network->connect(listener->address());
    eventually([&] { return (peer_socket = listener->accept()) != nullptr; });
    const auto end = host.driver->begin(own_shape);
    std::memcpy(static_cast<void*>(&inbox), end->offer().bytes.data(), sizeof inbox);
    end->take(peer->offer(), {});
    peer->connect(end->offer().bytes);
    link = end->finish(std::move(socket));
  }

  void peer_sends(std::uint64_t frame, std::uint8_t value) const {
    *peer->outgoing(frame) = std::byte{value};
    peer->send_frame(frame, {.signature = {}, .bytes = 1}, 0);
  }

  testing::AssertionResult link_refuses(std::string_view what) const {
    return fails([&] { eventually([&] { return link->closed(); }); }, ErrorKind::internal, what);
  }

  LinkShape own_shape;
  /// What comes over the wire lands here, where whoever is on that wire can write too.
  char* inbox = nullptr;
  Host host;
  DeviceThreads peer_threads{1};
  std::shared_ptr<verbs::Adapter> adapter = std::make_shared<verbs::Adapter>(verbs::PortSettings{});
  std::unique_ptr<VerbsWire> peer =
      std::make_unique<VerbsWire>(adapter, own_shape, *host.network, peer_threads);
  std::unique_ptr<Socket> peer_socket;
  std::unique_ptr<Link> link;
};

TEST_F(VerbsLinkTest, AFullLinkWakesAPeerThatDidNotAsk) {
  const std::uint32_t rings = peer_threads.rings();
  for (std::uint32_t i = 0; i < shape.frames; ++i) ASSERT_TRUE(send(*link, i));
  ASSERT_TRUE(eventually([&] { return link->flush(); }));
  EXPECT_EQ(peer_threads.rings(), rings);
  link->request_wake();
  EXPECT_TRUE(eventually([&] { return peer_threads.rings() != rings; }));
}

TEST_F(VerbsLinkTest, AnUnreachablePeerLeavesTheLinkBlockedAndClosed) {
  peer.reset();
  ASSERT_TRUE(send(*link, 1));
  EXPECT_FALSE(link->has_delivered());
  EXPECT_TRUE(eventually([&] { return link->closed(); }));
  EXPECT_FALSE(link->flush());
  EXPECT_FALSE(send(*link, 2));
  EXPECT_TRUE(link->has_delivered());
}

TEST_F(VerbsLinkTest, ALastWordStandsInForLostAcknowledgements) {
  peer.reset();
  ASSERT_TRUE(send(*link, 1));
  const std::uint64_t frames_got = 1;
  peer_socket->write(std::array<Socket::Bytes, 1>{std::as_bytes(std::span(&frames_got, 1))}, {});
  peer_socket.reset();
  EXPECT_TRUE(eventually([&] { return link->closed(); }));
  EXPECT_TRUE(link->flush());
}

TEST_F(VerbsLinkTest, AReceiptForUnsentFramesIsRefused) {
  peer->send_notice(VerbsWire::Message::receipt, 1);
  EXPECT_TRUE(link_refuses("not sent"));
}

TEST_F(VerbsLinkTest, AFrameWithoutCreditIsRefused) {
  for (std::uint32_t i = 0; i <= shape.frames; ++i) peer_sends(i, 1);
  EXPECT_TRUE(link_refuses("no credit"));
}

TEST_F(VerbsLinkTest, AFrameLargerThanItsSlotIsRefused) {
  peer->send_frame(0, {.signature = {}, .bytes = shape.frame_bytes + 1}, 0);
  EXPECT_TRUE(fails([&] { receive(*link, 0); }, ErrorKind::internal, "larger than its slot"));
}

TEST_F(VerbsLinkTest, AnOfferOfAnotherShapeIsRefused) {
  const auto end = host.driver->begin({.frame_bytes = 64});
  for (const std::string& offer : {peer->offer(), std::string("short")}) {
    EXPECT_TRUE(fails([&] { end->take(offer, {}); }, ErrorKind::internal, "shape"));
  }
}

TEST_F(VerbsLinkTest, ALocalFaultThrowsWithItsStatus) {
  ASSERT_NE(link->reserve(1), nullptr);
  // Past the end of the outbox, and in one packet, so that the peer cannot object first.
  link->commit({}, 2 * shape.frames * shape.frame_bytes);
  EXPECT_TRUE(fails([&] { eventually([&] { return link->flush(); }); }, ErrorKind::system,
                    "local protection error"));
  EXPECT_TRUE(link->closed());
}

TEST_F(VerbsLinkTest, AForkedChildGetsNoSlotsAndDisturbsNothing) {
  std::byte* slot = link->reserve(1);
  std::byte* page = slot - (reinterpret_cast<std::uintptr_t>(slot) % round_up_to_pages(1));
  const pid_t child = ::fork();
  if (child == 0) ::_exit(::msync(page, 1, MS_ASYNC) != 0 && errno == ENOMEM ? 0 : 1);
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  peer_sends(0, 7);
  EXPECT_TRUE(receive(*link, 7));
}

TEST_F(VerbsLinkTest, AnOfferThatIsNotEncryptedIsRefusedByAnEndThatIs) {
  const auto end = host.driver->begin({shape.frame_bytes, shape.frames, true});
  EXPECT_TRUE(fails([&] { end->take(peer->offer(), {}); }, ErrorKind::internal, "shape"));
}

class EncryptedVerbsLinkTest : public VerbsLinkTest, private VerbsWire::Events {
 public:
  static constexpr std::size_t first_frame_at = 64;
  static constexpr std::size_t first_tag_at = shape.frames * (shape.frame_bytes + 128);

  EncryptedVerbsLinkTest() : VerbsLinkTest(true) {}

  /// Until the peer's last write is in the inbox, where the link has not looked yet.
  bool lands() {
    is_complete_ = false;
    return eventually([&] {
      peer->poll(*this);
      return is_complete_;
    });
  }

  template <class Action>
  static testing::AssertionResult finds_it_altered(Action action) {
    return fails([&] { eventually(action); }, ErrorKind::system, "altered on the way");
  }

 private:
  void on_arrival(VerbsWire::Label /*label*/) override {}
  void on_completion(VerbsWire::Message /*message*/) override { is_complete_ = true; }
  void on_peer_gone() override {}

  bool is_complete_ = false;
};

TEST_F(EncryptedVerbsLinkTest, AFlippedBitGivesAnErrorAndNoFrame) {
  peer_sends(0, 7);
  ASSERT_TRUE(lands());
  inbox[first_frame_at] ^= 1;
  Frame frame;
  EXPECT_TRUE(finds_it_altered([&] { return link->peek(frame); }));
  EXPECT_FALSE(link->peek(frame));
  EXPECT_TRUE(link->closed());
}

TEST_F(EncryptedVerbsLinkTest, AWriteToASlotThatWasVerifiedChangesNothing) {
  peer_sends(0, 7);
  Frame frame;
  ASSERT_TRUE(eventually([&] { return link->peek(frame); }));
  std::memset(inbox, 8, first_tag_at);
  EXPECT_EQ(frame.data[0], std::byte{7});
  EXPECT_TRUE(receive(*link, 7));
}

TEST_F(EncryptedVerbsLinkTest, AFrameThatIsPlayedAgainGivesAnError) {
  peer_sends(0, 7);
  ASSERT_TRUE(lands() && receive(*link, 7));
  peer_sends(1, 7);
  ASSERT_TRUE(lands());
  constexpr std::size_t slot_bytes = first_tag_at / shape.frames;
  std::memcpy(inbox + slot_bytes, inbox, slot_bytes);
  EXPECT_TRUE(finds_it_altered([&] { return link->closed(); }));
}

TEST_F(EncryptedVerbsLinkTest, ACreditThatThePeerDidNotSealGivesNoRoom) {
  for (std::uint32_t i = 0; i < shape.frames; ++i) ASSERT_TRUE(send(*link, i));
  peer->send_notice(VerbsWire::Message::receipt, 1);
  ASSERT_TRUE(lands());
  inbox[first_tag_at] ^= 1;
  EXPECT_TRUE(finds_it_altered([&] { return send(*link, 9); }));
  EXPECT_FALSE(send(*link, 9));
}

TEST(VerbsSealTest, CoversTheImmediateData) {
  const auto open_as = [](std::uint32_t immediate) {
    std::array<std::byte, tls::tag_bytes> tag{};
    std::array<std::byte, tls::tag_bytes> copy{};
    VerbsSeal({{1}, {2}}).seal(1, std::span(tag).first(0));
    VerbsSeal({{2}, {1}}).open(immediate, tag, copy.data());
  };
  EXPECT_NO_THROW(open_as(1));
  EXPECT_TRUE(fails([&] { open_as(2); }, ErrorKind::system, "altered on the way"));
}

std::unique_ptr<Link> open_over(std::unique_ptr<Socket> socket, Host& host) {
  const auto end = host.driver->begin(shape);
  std::string offer = end->offer().bytes;
  const std::span bytes = std::as_writable_bytes(std::span(offer));
  socket->write(std::array<Socket::Bytes, 1>{bytes}, {});
  eventually([&] { return socket->read(bytes, nullptr) != 0; });
  end->take(offer, {});
  return end->finish(std::move(socket));
}

TEST(VerbsProcessTest, AKilledPeerWakesASleeperAndItsFramesSurvive) {
  const std::string address = "unix:plait-test-" + random_hex(8);
  const pid_t child = ::fork();
  if (child == 0) {
    Host host;
    const auto listener = host.network->listen(address);
    std::unique_ptr<Socket> socket;
    if (!eventually([&] { return (socket = listener->accept()) != nullptr; })) ::_exit(1);
    const auto link = open_over(std::move(socket), host);
    if (receive(*link, 1) && send(*link, 2)) ::pause();
    ::_exit(1);
  }
  Host host;
  std::unique_ptr<Socket> socket;
  eventually([&] { return (socket = host.network->connect(address))->ended().empty(); });
  const auto link = open_over(std::move(socket), host);
  Frame frame;
  EXPECT_TRUE(send(*link, 1) && eventually([&] { return link->flush() && link->peek(frame); }));
  const std::uint32_t rings = host.threads.rings();
  link->request_wake();
  EXPECT_FALSE(link->closed());
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
  EXPECT_TRUE(eventually([&] { return host.threads.rings() != rings; }));
  EXPECT_TRUE(link->closed());
  EXPECT_TRUE(receive(*link, 2));
}

/// Prints why a user with this limit cannot have a link of 2 MiB.
[[noreturn]] void open_with_pinning_limit(rlim_t bytes) {
  constexpr uid_t nobody = 65534;
  const rlimit limit{bytes, bytes};
  if (::setrlimit(RLIMIT_MEMLOCK, &limit) != 0) ::_exit(1);
  if (::geteuid() == 0 && ::setuid(nobody) != 0) ::_exit(1);
  try {
    Host().driver->begin({.frame_bytes = 256 << 10});
  } catch (const Error& error) {
    std::fputs(error.what(), stderr);
  }
  ::_exit(0);
}

TEST(VerbsProcessTest, ALowLimitOnPinnedMemoryIsNamedAndNothingElseIsPrinted) {
  EXPECT_EXIT(open_with_pinning_limit(64 << 10), testing::ExitedWithCode(0),
              "^cannot pin .* only 64 KiB, so raise `ulimit -l`$");
  EXPECT_EXIT(open_with_pinning_limit(16 << 10), testing::ExitedWithCode(0),
              "^cannot use RDMA.* only 16 KiB, so raise `ulimit -l`$");
}

}  // namespace
}  // namespace plait::kit
