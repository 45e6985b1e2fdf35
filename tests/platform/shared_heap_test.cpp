// The heap behind `Runtime::allocate`: by itself, across forks, and where the system does less.

#include "platform/os/shared_heap.hpp"

#include <fmt/format.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <random>

#include "apps/kit/expectations.hpp"
#include "platform/os/hardware.hpp"
#include "platform/os/memory.hpp"
#include "tests/support/call_filter.hpp"
#include "tests/support/child.hpp"

namespace plait::kit {
namespace {

std::size_t pages(std::size_t count) { return count * round_up_to_pages(1); }

/// Pages that were zero when they came, and now all hold one byte.
struct Filled {
  Filled(SharedHeap& heap, std::size_t page_count, char byte)
      : memory(heap.allocate(pages(page_count))),
        bytes(static_cast<char*>(memory.get()), pages(page_count)) {
    EXPECT_TRUE(holds(0));
    fill(byte);
  }

  void fill(char byte) const { std::memset(bytes.data(), byte, bytes.size()); }
  [[nodiscard]] bool holds(char byte) const {
    return std::string_view(bytes.data(), bytes.size()) == std::string(bytes.size(), byte);
  }

  std::shared_ptr<void> memory;
  std::span<char> bytes;
};

/// Lets one process wait for another.
class Gate {
 public:
  void open() const { ::eventfd_write(event_.get(), 1); }
  void pass() const {
    eventfd_t count = 0;
    ::eventfd_read(event_.get(), &count);
  }

 private:
  Descriptor event_{::eventfd(0, 0)};
};

std::size_t bytes_in_file(const SharedHeap& heap) {
  struct stat status {};
  EXPECT_EQ(::fstat(heap.file(), &status), 0);
  return static_cast<std::size_t>(status.st_blocks) * 512;
}

std::ptrdiff_t mappings_of_heaps() {
  std::ifstream maps("/proc/self/maps");
  std::ptrdiff_t count = 0;
  for (std::string line; std::getline(maps, line);)
    count += line.find("plait-heap") != std::string::npos ? 1 : 0;
  return count;
}

/// What a peer would read is what the buffer holds.
bool is_lendable(const SharedHeap& heap, const Filled& buffer) {
  const std::ptrdiff_t offset = heap.offset_of(buffer.bytes.data(), buffer.bytes.size());
  if (offset < 0) return false;
  const auto view = map_file(heap.file(), offset + buffer.bytes.size(), Access::read);
  EXPECT_EQ(std::memcmp(view.get() + offset, buffer.bytes.data(), buffer.bytes.size()), 0);
  return true;
}

class Heaps : public testing::Test {
 public:
  /// Forks copy four pages at most.
  std::shared_ptr<SharedHeap> heap = std::make_shared<SharedHeap>(pages(4));
  Gate gate;
};

TEST_F(Heaps, LetAPeerFindABufferByItsOffset) {
  const Filled first(*heap, 1, 1);
  const Filled second(*heap, 1, 2);
  EXPECT_TRUE(is_lendable(*heap, second));
  EXPECT_EQ(heap->offset_of(&gate, 1), -1);
  EXPECT_EQ(heap->offset_of(second.memory.get(), SIZE_MAX), -1);
}

TEST_F(Heaps, ReuseTheSmallestGapThatFitsAndJoinNeighbours) {
  std::vector<std::shared_ptr<void>> held;
  for (const std::size_t count : {2, 1, 1, 1}) held.push_back(heap->allocate(pages(count)));
  const auto offset_for = [&](std::size_t count) {
    return heap->offset_of(Filled(*heap, count, 7).memory.get(), 1);
  };
  held[0] = held[2] = nullptr;
  EXPECT_EQ(offset_for(1), pages(3));
  EXPECT_EQ(offset_for(2), 0);
  EXPECT_EQ(offset_for(4), pages(5));
  held[1] = nullptr;
  EXPECT_EQ(offset_for(4), 0);
}

TEST_F(Heaps, LastAsLongAsTheirBuffers) {
  const Filled buffer(*heap, 1, 7);
  heap.reset();
  EXPECT_TRUE(buffer.holds(7));
}

TEST_F(Heaps, RefuseTooMuch) {
  EXPECT_TRUE(fails([&] { heap->allocate(SIZE_MAX); }, ErrorKind::system, "shared memory"));
}

TEST_F(Heaps, StayLendableAfterAForkThatCopiesThem) {
  const Filled buffer(*heap, 4, 1);
  EXPECT_TRUE(passes_in_child([] {}));
  buffer.fill(2);
  EXPECT_TRUE(is_lendable(*heap, buffer));
}

TEST_F(Heaps, LendOnlyNewBuffersAfterAForkThatFreezesThem) {
  const Filled old(*heap, 5, 1);
  EXPECT_TRUE(passes_in_child([] {}));
  old.fill(2);
  EXPECT_FALSE(is_lendable(*heap, old));
  EXPECT_TRUE(is_lendable(*heap, Filled(*heap, 5, 3)));
}

TEST_F(Heaps, KeepADroppedBufferForAGrandchildThatHasClosedItsDescriptors) {
  Filled buffer(*heap, 5, 1);
  ASSERT_EQ(::prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
  EXPECT_TRUE(passes_in_child([&] {
    if (::fork() != 0) return;
    ::close(heap->file());
    gate.pass();
    ::_exit(buffer.holds(1) ? 0 : 1);
  }));
  buffer.memory.reset();
  const Filled next(*heap, 5, 2);
  gate.open();
  int status = -1;
  EXPECT_GT(::wait(&status), 0);
  EXPECT_EQ(status, 0);
  ::prctl(PR_SET_CHILD_SUBREAPER, 0);
}

TEST_F(Heaps, KeepForALastingChildOnlyWhatItInherited) {
  Filled first(*heap, 5, 1);
  const auto check_first = [&] {
    gate.pass();
    EXPECT_TRUE(first.holds(1));
  };
  EXPECT_TRUE(passes_in_child(check_first, [&] {
    first.memory.reset();
    for (int epoch = 0; epoch < 10; ++epoch) {
      Filled batch(*heap, 8, 2);
      EXPECT_TRUE(passes_in_child([] {}, [&] { batch.memory.reset(); }));
    }
    heap->allocate(1);
    EXPECT_EQ(bytes_in_file(*heap), pages(5));
    gate.open();
  }));
  EXPECT_EQ(heap->offset_of(heap->allocate(1).get(), 1), 0);
  EXPECT_EQ(bytes_in_file(*heap), 0);
  EXPECT_EQ(mappings_of_heaps(), 1);
}

TEST_F(Heaps, KeepABufferForAChildThatCouldNotBeFollowed) {
  EXPECT_TRUE(passes_in_child([&] {
    const auto own = std::make_shared<SharedHeap>(0);
    Filled buffer(*own, 1, 1);
    refuse(SYS_openat);
    const auto check = [&] {
      gate.pass();
      EXPECT_TRUE(buffer.holds(1));
    };
    EXPECT_TRUE(passes_in_child(check, [&] {
      buffer.memory.reset();
      gate.open();
    }));
  }));
}

TEST_F(Heaps, UseTheRoomBetweenFrozenBuffersWhenThereIsNoOther) {
  EXPECT_TRUE(passes_in_child([] {
    const rlimit limit{pages(1024), RLIM_INFINITY};
    rlimit before{};
    ASSERT_TRUE(::getrlimit(RLIMIT_FSIZE, &before) == 0 && ::setrlimit(RLIMIT_FSIZE, &limit) == 0);
    const auto small = std::make_shared<SharedHeap>(0);
    ::setrlimit(RLIMIT_FSIZE, &before);
    std::shared_ptr<void> most = small->allocate(pages(1023));
    const Filled last(*small, 1, 1);
    most.reset();
    EXPECT_TRUE(passes_in_child([] {}));
    EXPECT_TRUE(Filled(*small, 1000, 2).holds(2));
  }));
}

TEST_F(Heaps, KeepEveryValueThroughRandomAllocationsAndForks) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): it must repeat.
  std::vector<std::pair<Filled, char>> live;
  const auto change = [&] {
    for (int step = 0; step < 40; ++step) {
      const auto byte = static_cast<char>(1 + (random() % 100));
      if (live.empty() || random() % 5 < 2) {
        live.emplace_back(Filled(*heap, 1 + (random() % 3), byte), byte);
        continue;
      }
      std::swap(live[random() % live.size()], live.back());
      live.back().first.fill(live.back().second = byte);
      if (random() % 3 != 0) live.pop_back();
    }
  };
  const auto check = [&] {
    for (const auto& [buffer, byte] : live) EXPECT_TRUE(buffer.holds(byte));
  };
  // Three generations of children are alive at once.
  const std::function<void(int)> fork_children = [&](int count) {
    change();
    if (count == 0) return;
    const Gate own_gate;
    const auto check_later = [&] {
      own_gate.pass();
      check();
    };
    EXPECT_TRUE(passes_in_child(check_later, [&] {
      fork_children(count - 1);
      own_gate.open();
    }));
  };
  for (int round = 0; round < 10; ++round) {
    fork_children(3);
    check();
    for (const auto& entry : live) is_lendable(*heap, entry.first);
    EXPECT_LE(mappings_of_heaps(), 1 + (3 * (round + 1)));
  }
  live.clear();
  heap->allocate(1);
  EXPECT_EQ(bytes_in_file(*heap), 0);
}

TEST_F(Heaps, NeverHandOutAPageThatALateFilterKeptThemFromClearing) {
  EXPECT_TRUE(passes_in_child([] {
    const auto own = std::make_shared<SharedHeap>();
    std::optional<Filled> buffer(std::in_place, *own, 2, 1);
    refuse(SYS_fallocate);
    for (int round = 0; round < 3; ++round) {
      buffer.reset();
      buffer.emplace(*own, 2, 1);
    }
  }));
}

TEST(HeapsWithoutFallocate, ClearAndGiveBackWhatIsFreed) {
  EXPECT_TRUE(passes_in_child([] {
    refuse(SYS_fallocate, SECCOMP_RET_ERRNO | EOPNOTSUPP);
    const auto heap = std::make_shared<SharedHeap>();
    Filled first(*heap, 3, 1);
    first.memory.reset();
    std::array<unsigned char, 3> resident{};
    ASSERT_EQ(::mincore(first.bytes.data(), first.bytes.size(), resident.data()), 0);
    EXPECT_THAT(resident, testing::Each(0));
    EXPECT_EQ(Filled(*heap, 3, 2).bytes.data(), first.bytes.data());
  }));
}

/// Has hwloc tell of two nodes with one CPU each. Only node 0 need exist.
class HeapsOnTwoNodes : public testing::Test {
 protected:
  void SetUp() override {
    if (cpus_.size() < 2 || !tells_cpu_layout() || policy_at(nullptr) != MPOL_DEFAULT)
      GTEST_SKIP() << "needs two known CPUs, and a system that takes memory policies";
  }

  /// Of the thread, without an address; -1 if the system does not tell.
  static int policy_at(const void* address) {
    int policy = -1;
    const unsigned long flags = address != nullptr ? MPOL_F_ADDR : 0;
    ::syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, address, flags);
    return policy;
  }

  /// That of a buffer whose owner may run on these nodes.
  [[nodiscard]] int policy_for(std::initializer_list<int> nodes) const {
    ::setenv("HWLOC_SYNTHETIC",
             fmt::format("numa:2 pu:1(indexes={},{})", cpus_[0], cpus_[1]).c_str(), 1);
    cpu_set_t mask{};
    for (const int node : nodes) CPU_SET(cpus_[node], &mask);
    EXPECT_EQ(::sched_setaffinity(0, sizeof mask, &mask), 0);
    const auto heap = std::make_shared<SharedHeap>();
    const Filled buffer(*heap, 2, 1);
    EXPECT_TRUE(is_lendable(*heap, buffer));
    return policy_at(buffer.bytes.data());
  }

 private:
  std::vector<int> cpus_ = allowed_cpus();
};

TEST_F(HeapsOnTwoNodes, PreferThatOfAPinnedOwnerWithNoPolicyOfItsOwn) {
  EXPECT_TRUE(passes_in_child([&] {
    EXPECT_EQ(policy_for({0}), MPOL_PREFERRED);
    EXPECT_EQ(policy_for({0, 1}), MPOL_DEFAULT);
    const unsigned long first_node = 1;
    ASSERT_EQ(::syscall(SYS_set_mempolicy, MPOL_INTERLEAVE, &first_node, 2UL), 0);
    EXPECT_NE(policy_for({0}), MPOL_PREFERRED);
  }));
}

TEST_F(HeapsOnTwoNodes, WorkWhereTheSystemRefusesAPolicy) {
  EXPECT_TRUE(passes_in_child([&] {
    refuse(SYS_mbind);
    EXPECT_EQ(policy_for({0}), MPOL_DEFAULT);
  }));
}

/// With a buffer of this many pages: one that a fork copies, and one that it freezes.
class ForkedHeaps : public Heaps, public testing::WithParamInterface<std::size_t> {
 public:
  Filled buffer{*heap, GetParam(), 1};

  /// Whether a child still finds the buffer as it was, after its parent has done this.
  bool is_hidden_from_child(const std::function<void()>& change) {
    const auto check = [&] {
      gate.pass();
      EXPECT_TRUE(buffer.holds(1));
    };
    return passes_in_child(check, [&] {
      change();
      gate.open();
    });
  }
};

INSTANTIATE_TEST_SUITE_P(, ForkedHeaps, testing::Values(4, 5),
                         [](const auto& test) { return test.param == 4 ? "copied" : "frozen"; });

TEST_P(ForkedHeaps, HideThatTheParentDropsABufferAndFillsAnother) {
  std::optional<Filled> next;
  EXPECT_TRUE(is_hidden_from_child([&] {
    buffer.memory.reset();
    next.emplace(*heap, GetParam(), 2);
  }));
}

TEST_P(ForkedHeaps, HideThatTheParentWrites) {
  EXPECT_TRUE(is_hidden_from_child([&] { buffer.fill(2); }));
  EXPECT_TRUE(buffer.holds(2));
}

TEST_P(ForkedHeaps, HideThatTheParentDestroysThem) {
  EXPECT_TRUE(is_hidden_from_child([&] {
    heap.reset();
    buffer.memory.reset();
  }));
}

TEST_P(ForkedHeaps, HideThatTheChildWritesForksAndDrops) {
  EXPECT_TRUE(passes_in_child([&] {
    buffer.fill(2);
    EXPECT_TRUE(passes_in_child([&] { EXPECT_TRUE(buffer.holds(2)); }));
    buffer.memory.reset();
  }));
  EXPECT_TRUE(buffer.holds(1));
}

TEST_P(ForkedHeaps, ShowALaterChildWhatTheParentHasWrittenSince) {
  EXPECT_TRUE(passes_in_child([] {}));
  buffer.fill(2);
  EXPECT_TRUE(passes_in_child([&] { EXPECT_TRUE(buffer.holds(2)); }));
}

}  // namespace
}  // namespace plait::kit
