// What the conformance suite leaves to a link: whether a run is copied once, and when room is free.

#include "components/transport_manager/links/ring_link.hpp"

#include <gtest/gtest.h>

#include <cstring>
#include <numeric>

#include "apps/kit/stepped_scheduler.hpp"
#include "platform/os/memory.hpp"
#include "platform/os/shared_heap.hpp"
#include "tests/support/child.hpp"

namespace plait {
namespace {

constexpr LinkShape shape{.frame_bytes = 32768};

class Runs : public testing::Test {
 protected:
  void connect(const ProcessMemory::Address& address) {
    const auto allocate = [&] { return map_private(ring_bytes(shape)); };
    const std::array rings{allocate(), allocate()};
    const auto open = [&](std::size_t end) {
      return make_ring_link(
          shape, rings[end],
          {.ring = rings[1 - end], .ring_doorbell = [] {}, .memory = ProcessMemory(address)},
          *heap);
    };
    sender = open(0);
    receiver = open(1);
  }

  /// Both frames of a run.
  void send_to_reader_of(const ProcessMemory::Address& address) {
    connect(address);
    std::iota(run.begin(), run.end(), 1);
    const auto bytes = std::as_bytes(std::span(run));
    sender->will_send(bytes);
    receiver->will_receive({}, std::as_writable_bytes(std::span(room)));
    for (const std::byte* data : {bytes.data(), &bytes[shape.frame_bytes]}) {
      ASSERT_NE(sender->reserve(shape.frame_bytes), nullptr);
      ASSERT_TRUE(sender->sends_in_place(data, shape.frame_bytes, true));
      sender->send_in_place({{}, data, shape.frame_bytes});
    }
  }

  kit::SteppedScheduler scheduler;
  std::shared_ptr<SharedHeap> heap = std::make_shared<SharedHeap>();
  const std::uint64_t mark = 0x1234'5678'9abc;
  std::vector<int> run = std::vector<int>(2 * shape.frame_bytes / sizeof(int));
  std::vector<int> room = run;
  std::unique_ptr<Link> sender;
  std::unique_ptr<Link> receiver;
  Frame frame;
};

TEST_F(Runs, GoStraightIntoTheirRoomAndStayLentUntilReleased) {
  send_to_reader_of(ProcessMemory::address_with(mark));
  for (const int* place : {room.data(), &room[room.size() / 2]}) {
    EXPECT_FALSE(sender->flush());
    ASSERT_TRUE(receiver->peek(frame));
    EXPECT_EQ(static_cast<const void*>(frame.data), place);
    EXPECT_EQ(room, run);
    EXPECT_TRUE(receiver->release());
  }
  EXPECT_TRUE(sender->flush());
}

TEST_F(Runs, AreSentAgainIfTheProcessOfThatNumberIsAnother) {
  ProcessMemory::Address address = ProcessMemory::address_with(mark);
  ++address.mark;
  send_to_reader_of(address);
  EXPECT_FALSE(receiver->peek(frame));
  EXPECT_FALSE(sender->flush());
  for (const int* sent : {run.data(), &run[run.size() / 2]}) {
    ASSERT_TRUE(receiver->peek(frame));
    EXPECT_EQ(std::memcmp(frame.data, sent, shape.frame_bytes), 0);
    EXPECT_TRUE(receiver->release());
  }
  EXPECT_TRUE(sender->flush());
  EXPECT_EQ(room, std::vector<int>(room.size()));
}

TEST_F(Runs, AreNotAcceptedOnceTheirSenderHasGivenUp) {
  send_to_reader_of(ProcessMemory::address_with(mark));
  ASSERT_TRUE(receiver->peek(frame));
  sender->close();
  EXPECT_FALSE(receiver->release());
}

using Loans = Runs;

TEST_F(Loans, BecomeCopiesIfAForkMakesTheirBufferPrivateMeanwhile) {
  connect({});
  const auto buffer = std::static_pointer_cast<std::byte>(heap->allocate(65 << 20));
  ASSERT_NE(sender->reserve(shape.frame_bytes), nullptr);
  ASSERT_TRUE(sender->sends_in_place(buffer.get(), shape.frame_bytes, true));
  ASSERT_TRUE(passes_in_child([] {}));
  std::memset(buffer.get(), 7, shape.frame_bytes);
  EXPECT_TRUE(sender->returned(sender->send_in_place({{}, buffer.get(), shape.frame_bytes})));
  ASSERT_TRUE(receiver->peek(frame));
  EXPECT_EQ(std::memcmp(frame.data, buffer.get(), shape.frame_bytes), 0);
}

using Receipts = Runs;

TEST_F(Receipts, ReachASleepingSenderWithTheNextFrameThatIsTaken) {
  connect({});
  while (sender->reserve(4) != nullptr) sender->commit({}, 4);
  for (int i = 0; i < 40; ++i) {
    sender->request_wake();
    ASSERT_TRUE(receiver->peek(frame) && receiver->release() && receiver->flush());
    ASSERT_NE(sender->reserve(4), nullptr) << i;
    sender->commit({}, 4);
  }
}

}  // namespace
}  // namespace plait
