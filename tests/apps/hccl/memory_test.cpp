// Mapped and registered memory, and how much there is.

#include <unistd.h>

#include "tests/apps/hccl/fixture.hpp"

namespace plait::hccl_test {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20U;
constexpr aclrtPhysicalMemProp on_device_0{ACL_MEM_HANDLE_TYPE_NONE,
                                           ACL_MEM_ALLOCATION_TYPE_PINNED,
                                           ACL_HBM_MEM_HUGE,
                                           {0, ACL_MEM_LOCATION_TYPE_DEVICE},
                                           0};

/// 4 MiB of addresses, and 1 MiB of physical memory that is not mapped yet.
struct Reservation {
  Reservation() {
    EXPECT_OK(aclrtReserveMemAddress(&first, 4 * mebibyte, 2 * mebibyte, nullptr, 1));
    EXPECT_OK(aclrtMallocPhysical(&physical, mebibyte, &on_device_0, 0));
  }
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation() {
    EXPECT_OK(aclrtFreePhysical(physical));
    EXPECT_OK(aclrtReleaseMemAddress(first));
  }

  [[nodiscard]] std::int32_t* at(std::size_t byte) const {
    return static_cast<std::int32_t*>(first) + (byte / 4);
  }

  void* first = nullptr;
  aclrtDrvMemHandle physical = nullptr;
};

TEST_F(Hccl, CallsTakeMemoryThatIsMappedAndRegistered) {
  constexpr std::size_t count = mebibyte / 4;
  on_each_rank([](const Rank& rank) {
    const Reservation memory;
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(memory.first) % (2 * mebibyte), 0);
    std::int32_t* values = memory.at(mebibyte);
    HcclCommSymWindow window = nullptr;
    EXPECT_OK(HcclCommSetMemoryRange(rank.comm, memory.first, 4 * mebibyte, 0, 0));
    EXPECT_OK(aclrtMapMem(values, mebibyte, 0, memory.physical, 0));
    EXPECT_OK(HcclCommActivateCommMemory(rank.comm, values, mebibyte, 0, memory.physical, 0));
    EXPECT_OK(HcclCommSymWinRegister(rank.comm, values, mebibyte, &window, 1));
    std::ranges::copy(input_of(rank.id, count), values);
    rank.finish(HcclAllReduce(values, values, count, int32, sum, rank.comm, rank.stream));
    EXPECT_OK(HcclCommSymWinDeregister(window));
    EXPECT_OK(HcclCommDeactivateCommMemory(rank.comm, values));
    EXPECT_OK(aclrtUnmapMem(values));
    EXPECT_OK(HcclCommUnsetMemoryRange(rank.comm, memory.first));

    values = memory.at(3 * mebibyte);
    EXPECT_OK(aclrtMapMem(values, mebibyte, 0, memory.physical, 0));
    EXPECT_TRUE(Values(values, values + count) == sum_of_inputs(count));
  });
}

TEST_F(Hccl, RefusesToMapOverAnythingButFreeReservedAddresses) {
  const Reservation memory;
  const auto refused = [](aclError result, const char* text) {
    EXPECT_TRUE(gave(result, ACL_ERROR_INVALID_PARAM, text)) << text;
  };
  std::size_t page = 0;
  EXPECT_OK(
      aclrtMemGetAllocationGranularity(&on_device_0, ACL_RT_MEM_ALLOC_GRANULARITY_MINIMUM, &page));
  const auto map = [&](std::size_t byte, std::size_t bytes = mebibyte) {
    return aclrtMapMem(memory.at(byte), bytes, 0, memory.physical, 0);
  };
  EXPECT_OK(map(mebibyte));
  refused(map(page), "are mapped");
  refused(map((2 * mebibyte) - page), "are mapped");
  refused(map((3 * mebibyte) + page), "not all from one");
  refused(map(4), "multiples of");
  refused(map(2 * mebibyte, mebibyte + 1), "do not fit");
  refused(aclrtUnmapMem(memory.first), "nothing at");
  refused(aclrtReleaseMemAddress(memory.at(page)), "not from");
  EXPECT_OK(map(0));
  EXPECT_OK(map(2 * mebibyte));
  void* none = nullptr;
  refused(aclrtReserveMemAddress(&none, 1, 3, nullptr, 0), "power of 2");
  EXPECT_EQ(aclrtReserveMemAddress(&none, 1, 0, memory.first, 0), ACL_ERROR_RT_MEMORY_ALLOCATION);
  EXPECT_EQ(aclrtMallocPhysical(&none, mebibyte << 30U, &on_device_0, 0),
            ACL_ERROR_RT_MEMORY_ALLOCATION);
}

TEST_F(Hccl, RefusesToUndoARegistrationThatWasNotMade) {
  join_all();
  const Reservation memory;
  HcclComm comm = world[0].comm;
  EXPECT_TRUE(gave(HcclCommUnsetMemoryRange(comm, memory.first), HCCL_E_PARA, "is set"));
  EXPECT_OK(HcclCommSetMemoryRange(comm, memory.first, mebibyte, 0, 0));
  EXPECT_TRUE(
      gave(HcclCommSetMemoryRange(comm, memory.at(4), 4, 0, 0), HCCL_E_PARA, "already set"));
  EXPECT_TRUE(gave(HcclCommActivateCommMemory(comm, memory.at(4), mebibyte, 0, memory.physical, 0),
                   HCCL_E_PARA, "not all from one"));
  EXPECT_TRUE(gave(HcclCommDeactivateCommMemory(comm, memory.first), HCCL_E_PARA, "is active"));
  EXPECT_TRUE(gave(HcclCommSymWinDeregister(comm), HCCL_E_PARA, "never was one"));
}

TEST_F(Hccl, SetsMemoryAndTellsHowMuchTheHostHas) {
  Values values(3, 7);
  EXPECT_OK(aclrtMemset(values.data(), 12, 1, 8));
  EXPECT_THAT(values, testing::ElementsAre(0x01010101, 0x01010101, 7));
  EXPECT_TRUE(gave(aclrtMemset(values.data(), 12, 0, 13), ACL_ERROR_INVALID_PARAM, "do not fit"));
  std::size_t available = 0;
  std::size_t total = 0;
  EXPECT_OK(aclrtGetMemInfo(ACL_HBM_MEM_HUGE, &available, &total));
  EXPECT_THAT(available, testing::AllOf(testing::Gt(mebibyte), testing::Le(total)));
  // A container may be shown only its share.
  EXPECT_LE(total, static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)));
}

}  // namespace
}  // namespace plait::hccl_test
