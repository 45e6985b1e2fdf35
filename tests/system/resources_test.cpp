// What calls cost in memory and messages, replaced components, and the example program.

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "apps/library/access.hpp"
#include "apps/library/runtime_core.hpp"
#include "apps/npy/npy.hpp"
#include "bus/actor.hpp"
#include "interfaces/collective/encoding.hpp"
#include "interfaces/host/actor_names.hpp"
#include "tests/support/process.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/system/allocation_count.hpp"
#include "tests/system/collective_check.hpp"

namespace plait {
namespace {

constexpr std::int64_t mib = 1 << 20;

HOSTED_SUITE(RepeatCalls);

// A call that a loaded machine blocks for 100 ms rightly sends a message, and a thread's first
// sleep may allocate. So one clean window is enough; a cost of each call would be in them all.
TEST_P(RepeatCalls, MakeNoAllocationAndNoBusMessage) {
  run(2, [](Rank& self) {
    Stream stream(self.runtime);
    std::vector<float> input(50'000);
    std::vector<float> output(input.size());
    const auto costs = [&] {
      return std::pair(allocation_count(),
                       detail::Access::core(self.runtime)->bus().message_count());
    };
    // Under load or a sanitizer, a longer window nearly always has a sleep on a socket in it.
    const std::size_t calls = 5;
    const auto at_start = costs();
    for (const CallOptions& how : {CallOptions(), CallOptions(stream)}) {
      std::array<int, 1> spent{1};
      for (std::size_t window = 0; window < 3000 / calls && spent[0] != 0; ++window) {
        const auto before = costs();
        for (std::size_t call = 0; call < calls; ++call) {
          const std::size_t count = 2 * (call * call + window + 1);
          const auto from = std::span(input).subspan(call, count);
          const auto to = std::span(output).subspan(window, count);
          const std::array halves{count / 2, count / 2};
          self.world.all_reduce(from, to, Op::sum, how);
          self.world.all_gather_v(from.first(count / 2), to, {halves}, how);
          self.world.barrier(how);
          self.world
              .batch_send_receive(std::array{Send{from, self.right()}},
                                  std::array{Receive{to, self.left()}}, how)
              .wait();
        }
        spent[0] = costs() == before ? 0 : 1;
        self.world.all_reduce(spent, spent);
      }
      EXPECT_EQ(spent[0], 0) << (how.stream != nullptr ? "queued" : "blocking");
    }
    EXPECT_GT(costs().first, at_start.first) << "first calls allocate, so the count is broken";
    EXPECT_GT(costs().second, at_start.second) << "first calls use the bus, so the count is broken";
    self.meet();
  });
}

std::int64_t status_bytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field)) return 1024 * std::stoll(line.substr(field.size()));
  }
  throw std::runtime_error("the kernel does not report " + field);
}

/// The peers' rings count too.
std::int64_t resident_bytes() { return status_bytes("RssAnon:") + status_bytes("RssShmem:"); }

TEST(SharedBuffers, AreReadWhereTheyLie) {
  run_job({.hosting = Hosting::processes}, [](Rank& self) {
    const SharedMemory input = self.runtime.allocate(32 * mib);
    std::ranges::fill(input.as<int>(), self.rank + 1);
    std::vector<int> output(input.as<int>().size());
    const std::int64_t before = status_bytes("RssShmem:");
    self.world.all_reduce(input.as<int>(), output);
    EXPECT_EQ(std::ranges::count(output, 3), std::ssize(output));
    // A copy would go through a small ring. Any algorithm reads half of the peer's input.
    EXPECT_GT(status_bytes("RssShmem:") - before, 12 * mib);
    self.meet();
  });
}

TEST(SharedBuffers, AreZeroedAndAlignedEvenWhenReusedAndOutliveTheirRuntime) {
  std::optional<Runtime> runtime(std::in_place);
  EXPECT_EQ(runtime->allocate(0).size(), 0);
  EXPECT_THROW(static_cast<void>(runtime->allocate(SIZE_MAX)), Error);
  std::ranges::fill(runtime->allocate(10'000).as<char>(), 1);
  const SharedMemory memory = runtime->allocate(10'000);
  runtime.reset();
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(memory.data()) % 4096, 0);
  EXPECT_EQ(std::ranges::count(memory.as<char>(), 0), 10'000);
}

HOSTED_SUITE(Descriptors);

TEST_P(Descriptors, GoWithTheirCommunicator) {
  run(3, [](Rank& self) {
    const auto open_descriptors = [] {
      return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
    };
    self.world.split(-1).reset();  // Opens the parent's links.
    self.meet();
    const auto before = open_descriptors();
    self.meet();
    for (int round = 0; round < 20; ++round) {
      Communicator group = *self.world.split(0);
      group.batch_send_receive(std::array{Send{{}, self.right()}},
                               std::array{Receive{{}, self.left()}});
      group.barrier();
    }
    eventually([&] { return open_descriptors() <= before; });
    self.meet();
  });
}

class Memory : public testing::Test {
 protected:
  void SetUp() override {
    if (PLAIT_SANITIZED) GTEST_SKIP() << "a sanitizer's shadow memory multiplies what is measured";
  }

  /// Makes a communicator, uses it, and holds the growth of the fullest rank to the promise.
  static void expect_within_budget(Rank& self, const std::function<void(Communicator&)>& use) {
    self.world.split(-1).reset();  // Opens the parent's links.
    const std::int64_t before = resident_bytes();
    Communicator group = *self.world.split(0);
    use(group);
    std::array grown{resident_bytes() - before};
    self.world.all_reduce(grown, grown, Op::max);
    if (self.rank != 0) return;
    std::cout << "a communicator of " << self.size << " ranks took " << grown[0] / 1024 << " KiB\n";
    EXPECT_LE(grown[0], 16 * mib);
  }
};

TEST_F(Memory, DoesNotGrowWithDistinctCounts) {
  run_job({.hosting = Hosting::processes}, [](Rank& self) {
    constexpr std::size_t counts = 100'000;
    std::vector<std::int8_t> values(counts);
    const auto sweep = [&](std::size_t step) {
      for (std::size_t count = 1; count <= counts; count += step)
        self.world.all_reduce(std::span(values).first(count), std::span(values).first(count));
    };
    sweep(97);
    const std::int64_t before = resident_bytes();
    sweep(1);
    EXPECT_LT(resident_bytes() - before, 4 * static_cast<std::int64_t>(counts));
  });
}

TEST_F(Memory, StaysWithinBudgetAtOneGibibyte) {
  run_job({.hosting = Hosting::processes}, [](Rank& self) {
    std::vector<float> values(256 * mib, 1);
    const auto half = std::span(values).subspan(self.rank * values.size() / 2, values.size() / 2);
    expect_within_budget(self, [&](Communicator& group) {
      group.all_reduce(values, values);
      group.reduce_scatter(values, half);
      group.all_to_all(values, values);
      self.rank == 0 ? group.send(values, 1) : group.receive(values, 0);
    });
  });
}

TEST_F(Memory, StaysWithinBudgetAt64RanksWithEveryLinkInUse) {
  run_job({.ranks = 64, .hosting = Hosting::processes}, [](Rank& self) {
    constexpr std::size_t block = 24 << 10;  // Enough to touch every slot of a link.
    std::vector<float> input(self.size * block, 1);
    std::vector<float> output(input.size(), 1);
    std::vector<Send> sends;
    std::vector<Receive> receives;
    for (int peer = 0; peer < self.size; ++peer) {
      sends.push_back({std::span(input).subspan(peer * block, block), peer});
      receives.push_back({std::span(output).subspan(peer * block, block), peer});
    }
    expect_within_budget(self, [&](Communicator& group) {
      group.all_reduce(input, output);
      group.reduce_scatter(input, receives[0].buffer);
      group.all_to_all(output, output);
      group.batch_send_receive(sends, receives);
    });
  });
}

TEST(HugeCalls, ReachElementsBeyondTwoToThe31) {
  if (PLAIT_SANITIZED) GTEST_SKIP() << "4 GiB of buffers, and a sanitizer's shadow on top";
  run_job({}, [](Rank& self) {
    // A prime period, so that an index that wraps lands on another value.
    constexpr std::size_t period = 4099;
    constexpr std::size_t count = ((std::size_t{1} << 31U) / period + 2) * period;
    std::array<std::int8_t, period> own{};
    std::array<std::int8_t, period> sum{};
    for (std::size_t i = 0; i < period; ++i) {
      const auto element = [&](int rank) { return scattered_element(DataType::int8, rank, i); };
      own[i] = static_cast<std::int8_t>(element(self.rank));
      sum[i] = static_cast<std::int8_t>(element(0) + element(1));
    }
    const auto values = std::make_unique_for_overwrite<std::int8_t[]>(count);
    for (std::size_t at = 0; at < count; at += period) std::ranges::copy(own, &values[at]);
    self.world.all_reduce(std::span(values.get(), count), std::span(values.get(), count));
    for (std::size_t at = 0; at < count; at += period)
      ASSERT_EQ(std::memcmp(&values[at], sum.data(), period), 0) << "from element " << at;
  });
}

class AverageNpy : public ScratchFolder {
 protected:
  static npy::Array make_array(DataType type, const npy::Shape& shape,
                               const std::function<Bits(std::size_t)>& element) {
    npy::Array array{type, shape, std::vector<std::byte>(shape[0] * shape[1] * size_of(type))};
    for (std::size_t i = 0; i < array.count(); ++i) {
      const Bits bits = element(i);
      std::memcpy(&array.bytes[i * size_of(type)], &bits, size_of(type));
    }
    return array;
  }

  void write_input(int rank, DataType type, const npy::Shape& shape) const {
    npy::write(folder / (std::to_string(rank) + ".npy"),
               make_array(type, shape, [&](auto i) { return scattered_element(type, rank, i); }));
  }

  [[nodiscard]] ProcessResult launch() const {
    const char* program = std::getenv("PLAIT_AVERAGE_NPY");
    if (program == nullptr) throw std::runtime_error("PLAIT_AVERAGE_NPY must name the example");
    return Process(plait_command(
                       {"launch", "--ranks", "3", "--", program, mean(), folder / "{rank}.npy"}))
        .finish();
  }

  [[nodiscard]] std::filesystem::path mean() const { return folder / "mean.npy"; }
};

TEST_F(AverageNpy, WritesTheMeanOfEachRanksFile) {
  const npy::Shape shape{37, 101};
  for (const DataType type : {DataType::fp16, DataType::fp32, DataType::uint8}) {
    for (int rank = 0; rank < 3; ++rank) write_input(rank, type, shape);
    const ProcessResult result = launch();
    ASSERT_EQ(result.exit_code, 0) << result.errors;
    const npy::Array expected =
        make_array(is_float(type) ? type : DataType::fp64, shape, [&](std::size_t i) {
          const std::array column{scattered_element(type, 0, i), scattered_element(type, 1, i),
                                  scattered_element(type, 2, i)};
          if (is_float(type)) return reference::reduce(type, Op::avg, column, 3);
          return std::bit_cast<Bits>(static_cast<double>(column[0] + column[1] + column[2]) / 3);
        });
    const npy::Array actual = npy::read(mean());
    EXPECT_EQ(describe(actual), describe(expected));
    EXPECT_TRUE(actual.bytes == expected.bytes) << describe(actual);
  }
}

TEST_F(AverageNpy, DoesNotOverwriteAnInput) {
  for (int rank = 0; rank < 3; ++rank) write_input(rank, DataType::uint8, {2, 3});
  std::filesystem::create_symlink("2.npy", mean());
  EXPECT_THAT(launch().errors, testing::HasSubstr("would overwrite the input"));
  EXPECT_EQ(npy::read(folder / "2.npy").type, DataType::uint8);
}

TEST_F(AverageNpy, NamesAFileThatIsMissingOrOfAnotherShape) {
  const auto expect_refusal = [&](const char* words) {
    const ProcessResult result = launch();
    EXPECT_EQ(result.exit_code, 1);
    EXPECT_THAT(result.errors, testing::HasSubstr(words));
    EXPECT_FALSE(std::filesystem::exists(mean()));
  };
  write_input(0, DataType::fp32, {2, 3});
  write_input(1, DataType::fp32, {2, 3});
  expect_refusal("2.npy");
  write_input(2, DataType::fp32, {3, 2});
  expect_refusal("2.npy\" is fp32 (3, 2)");
}

}  // namespace
}  // namespace plait
