// What the reference device does beyond any device's contract.

#include <gmock/gmock.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "apps/kit/stepped_scheduler.hpp"
#include "platform/devices/reference/reference_device.hpp"
#include "tests/system/harness.hpp"

namespace plait {
namespace {

class ReferenceTest : public testing::Test {
 protected:
  Ticket move(void* to, const void* from, std::size_t bytes) {
    const auto* source = static_cast<const std::byte*>(from);
    auto* destination = static_cast<std::byte*>(to);
    return queue->move(DataType::uint8, Op::sum, {&source, &destination, 1, 1, bytes});
  }

  bool finish(Ticket ticket) {
    scheduler.run();
    return queue->poll(ticket);
  }

  kit::SteppedScheduler scheduler;
  ReferenceDevice device{{}, scheduler};
  std::shared_ptr<void> memory = device.allocate(8);
  std::byte* address = static_cast<std::byte*>(memory.get());
  std::array<std::uint8_t, 4> given{1, 2, 3, 4};
  std::array<std::uint8_t, 4> got{};
  std::unique_ptr<Queue> queue = device.make_queue();
};

TEST_F(ReferenceTest, TheHostCannotReadItsMemory) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  const Descriptor reader(ends[0]);
  const Descriptor writer(ends[1]);
  EXPECT_EQ(::syscall(SYS_write, writer.get(), address, 1), -1);
  EXPECT_EQ(errno, EFAULT);
}

TEST_F(ReferenceTest, WorkRunsNeitherWhenItIsSubmittedNorAtTheFirstPoll) {
  const Ticket ticket = queue->copy(got.data(), given.data(), 4);
  EXPECT_FALSE(queue->poll(ticket));
  EXPECT_THAT(got, testing::Each(0));
  EXPECT_TRUE(queue->poll(ticket));
  EXPECT_EQ(got, given);
}

TEST_F(ReferenceTest, AFullQueueRefusesWorkAndKeepsWhatItHas) {
  Ticket last = 0;
  while (queue->has_room()) last = queue->copy(got.data(), given.data(), 2);
  EXPECT_FAILS(internal, "full queue", queue->copy(got.data(), given.data(), 4));
  EXPECT_TRUE(finish(last));
  EXPECT_THAT(got, testing::ElementsAre(1, 2, 0, 0));
}

TEST_F(ReferenceTest, AMoveOfWhatNothingWroteIsAFaultThatDropsTheWorkBehindIt) {
  queue->copy(address, given.data(), 3);
  move(got.data(), address, 4);
  const Ticket behind = queue->copy(got.data(), given.data(), 4);
  EXPECT_FAILS(invalid_argument, "byte 3 of an allocation, which nothing has written",
               finish(behind));
  EXPECT_THAT(got, testing::Each(0));
  EXPECT_TRUE(finish(move(got.data(), address, 3)));
  EXPECT_THAT(got, testing::ElementsAre(1, 2, 3, 0));
}

TEST_F(ReferenceTest, ACopyCarriesAlongWhatNothingWrote) {
  queue->copy(address + 4, given.data(), 4);
  queue->copy(address, given.data(), 2);
  queue->copy(address + 4, address, 4);
  EXPECT_TRUE(finish(queue->copy(got.data(), address + 4, 4)));
  EXPECT_THAT(got, testing::ElementsAre(1, 2, 255, 255));
  EXPECT_FAILS(invalid_argument, "byte 6 of", finish(move(got.data(), address + 4, 4)));
}

TEST_F(ReferenceTest, WorkThatLeavesItsAllocationIsAFault) {
  EXPECT_FAILS(invalid_argument, "4 bytes from byte 5 are used, but their allocation has only 8",
               finish(move(address + 5, given.data(), 4)));
  EXPECT_FAILS(invalid_argument, "has only 8", finish(queue->copy(got.data(), address + 64, 4)));
}

TEST_F(ReferenceTest, MemoryThatIsFreedBeforeItsWorkRunsIsAFault) {
  const Ticket ticket = move(address, given.data(), 4);
  memory.reset();
  memory = device.allocate(8);
  EXPECT_FAILS(invalid_argument, "freed", finish(ticket));
}

TEST_F(ReferenceTest, AddressesAreUsedAgainOnceAllHaveHadTheirTurnButNotThoseInUse) {
  constexpr std::size_t bytes = std::size_t{64} << 20U;
  for (std::size_t i = 0; i < 2 * ReferenceMemory::capacity / bytes; ++i)
    ASSERT_GT(device.allocate(bytes).get(), memory.get());
}

}  // namespace
}  // namespace plait
