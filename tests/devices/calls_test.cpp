// Collectives and messages whose buffers are in the reference device's memory.

#include <gmock/gmock.h>

#include <mutex>
#include <numeric>
#include <set>

#include "tests/extension/extended.hpp"
#include "tests/system/allocation_count.hpp"
#include "tests/system/collective_check.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;
using Numbers = std::vector<std::int32_t>;

constexpr const char* on_reference = "reference";
/// With `buffer_mib = 1`, a slice of so many int32 has several segments.
constexpr std::size_t several_segments = 20'011;

Numbers numbers_from(int first, std::size_t count) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

template <class T>
class OnDevice {
 public:
  OnDevice(const Runtime& runtime, const std::vector<T>& values)
      : runtime_(runtime), memory_(runtime.allocate_on(on_reference, sizeof(T) * values.size())) {
    runtime.copy(values, buffer());
  }

  [[nodiscard]] Buffer buffer() const { return memory_.buffer(detail::type_of<T>()); }
  [[nodiscard]] std::vector<T> read() const {
    std::vector<T> values(buffer().count);
    runtime_.copy(buffer(), values);
    return values;
  }

 private:
  Runtime runtime_;
  DeviceMemory memory_;
};

HOSTED_SUITE(OnReference);

TEST_P(OnReference, CollectivesMatchTheModel) {
  for (const int ranks : {1, 2, 5}) {
    run(ranks, [](Rank& self) {
      for (const std::size_t count : {0, 131})
        check_every_collective(self, {.count = count, .device = on_reference});
    });
  }
}

// The host's ranks lend shared buffers and offer runs, which the device's rank must take too.
TEST_P(OnReference, RanksMixItWithPrivateAndSharedMemoryOverSeveralSegments) {
  run(3, {.buffer_mib = 1}, [](Rank& self) {
    Stream stream(self.runtime);
    check_every_collective(self, {.count = several_segments,
                                  .shared_input = self.rank == 2,
                                  .shared_output = self.rank == 2,
                                  .misalignment = 1,
                                  .stream = GetParam() == Hosting::runtime_each ? &stream : nullptr,
                                  .device = self.rank == 0 ? on_reference : nullptr});
  });
}

TEST_P(OnReference, MessagesKeepTheirOrderAmongThoseOfTheHost) {
  run(2, {.buffer_mib = 1}, [](Rank& self) {
    constexpr std::array<std::size_t, 7> counts{5, 100'003, 0, 1, 3000, 70'001, 2};
    constexpr int messages = 42;
    std::vector<Numbers> on_host;
    std::vector<OnDevice<std::int32_t>> on_device;
    std::vector<Event> events;
    const auto uses_device = [&](int message) { return message % (self.rank + 2) != 0; };
    for (int message = 0; message < messages; ++message) {
      on_host.push_back(
          numbers_from(self.rank == 0 ? message : -1, counts[message % counts.size()]));
      on_device.emplace_back(self.runtime, on_host.back());
      const Buffer buffer =
          uses_device(message) ? on_device.back().buffer() : Buffer(on_host.back());
      events.push_back(self.rank == 0 ? self.world.start_send(buffer, 1)
                                      : self.world.start_receive(buffer, 0));
    }
    for (int message = 0; message < messages; ++message) {
      events[message].wait();
      EXPECT_TRUE((uses_device(message) ? on_device[message].read() : on_host[message]) ==
                  numbers_from(message, counts[message % counts.size()]))
          << message;
    }
  });
}

TEST(CallsOnReference, EachAlgorithmReducesInPlaceOverSeveralSegments) {
  for (const char* algorithm : {"mesh_one_shot", "mesh_two_shot", "ring", "H-D_R"}) {
    run_job({.ranks = 4, .options = {.algorithm = algorithm, .buffer_mib = 1}}, [&](Rank& self) {
      check(self, {.count = 3 * several_segments, .in_place = true, .device = on_reference});
      EXPECT_THAT(self.world.last_algorithm(), testing::HasSubstr(algorithm));
    });
  }
}

TEST(CallsOnReference, EveryTypeAndOperationGivesTheHostsBits) {
  run_job({.ranks = 3, .options = {.deterministic = "strict"}}, [](Rank& self) {
    for (const TypeTraits& row : type_traits) {
      for (std::size_t number = 0; number < op_names.size(); ++number) {
        const auto op = static_cast<Op>(number);
        if (is_bitwise(op) && is_float(row.type)) continue;
        check(self, {.count = 131,
                     .type = row.type,
                     .op = op,
                     .device = self.rank == 1 ? nullptr : on_reference});
      }
    }
  });
}

TEST(CallsOnReference, OneSideOfACallMayBeInTheHostsMemory) {
  run_job({}, [](Rank& self) {
    for (const Collective collective : collectives_with_data) {
      check(self, {.collective = collective,
                   .count = 131,
                   .shared_input = self.rank == 0,
                   .shared_output = self.rank == 1,
                   .device = on_reference});
    }
  });
}

TEST(CallsOnReference, ALossyCodecRoundsAsItDoesOnTheHost) {
  std::mutex mutex;
  std::set<std::vector<float>> results;
  run_job({.ranks = 3,
           .options = {.algorithm = "half_ring", .buffer_mib = 1},
           .make_runtime = [] { return Runtime({.plugins = {kit::example("half_ring")}}); }},
          [&](Rank& self) {
            std::vector<float> values(3 * several_segments);
            for (std::size_t i = 0; i < values.size(); ++i)
              values[i] = static_cast<float>(i + self.rank) / 7;
            const OnDevice on_device(self.runtime, values);
            self.world.all_reduce(values, values, Op::avg);
            self.world.all_reduce(on_device.buffer(), on_device.buffer(), Op::avg);
            EXPECT_EQ(std::bit_cast<std::uint32_t>(values[5]) & 0xffffU, 0);
            const std::scoped_lock lock(mutex);
            results.insert({values, on_device.read()});
          });
  EXPECT_EQ(results.size(), 1);
}

TEST(CallsOnReference, AnInputThatNothingWroteFailsTheCallOnEveryRank) {
  run_job({}, [](Rank& self) {
    const DeviceMemory memory = self.runtime.allocate_on(on_reference, 400);
    const Buffer buffer = memory.buffer(DataType::int32);
    const Numbers zeros(100);
    if (self.rank == 0) self.runtime.copy(zeros, buffer);
    EXPECT_FAILS(invalid_argument, "nothing has written", self.world.all_reduce(buffer, buffer));
  });
}

TEST(CallsOnReference, AMessageThatOutgrowsItsAllocationFails) {
  run_job({.ranks = 1}, [](Rank& self) {
    const OnDevice numbers(self.runtime, Numbers(10));
    Buffer too_long = numbers.buffer();
    too_long.count = 11;
    const Numbers sent(11);
    EXPECT_FAILS(
        invalid_argument, "has only 40",
        self.world.batch_send_receive(std::array{Send{sent, 0}}, std::array{Receive{too_long, 0}}));
  });
}

TEST(CallsOnReference, AMismatchIsNamed) {
  run_job({}, [](Rank& self) {
    const OnDevice numbers(self.runtime, Numbers(1000 + self.rank));
    EXPECT_FAILS(mismatch, "1001", self.world.all_reduce(numbers.buffer(), numbers.buffer()));
  });
}

TEST(CallsOnReference, APeerThatDoesNotComeIsATimeout) {
  run_job({}, [](Rank& self) {
    const OnDevice numbers(self.runtime, Numbers(several_segments));
    CallOptions how;
    how.timeout = 200ms;
    if (self.rank == 0) {
      EXPECT_FAILS(timeout, "rank 1",
                   self.world.all_reduce(numbers.buffer(), numbers.buffer(), Op::sum, how));
    }
    self.meet();
  });
}

TEST(CallsOnReference, NothingWritesABufferOnceItsCallHasBeenAborted) {
  for (const bool is_message : {false, true}) {
    run_job({.options = {.buffer_mib = 1}}, [&](Rank& self) {
      const Numbers ones(10 * several_segments, 1);
      const OnDevice input(self.runtime, ones);
      Numbers output(ones.size());
      const OnDevice room(self.runtime, output);
      Stream stream(self.runtime);
      std::vector<Event> events;
      events.reserve(20 + self.rank);
      for (int call = 0; call < 20 + self.rank; ++call) {
        events.push_back(is_message
                             ? self.world.batch_send_receive(
                                   std::array{Send{input.buffer(), self.left()}},
                                   std::array{Receive{room.buffer(), self.left()}}, stream)
                             : self.world.all_reduce(input.buffer(), output, Op::sum, stream));
      }
      events.front().wait();
      self.meet();
      if (self.rank == 0) self.world.abort();
      if (self.rank == 1) {
        EXPECT_FAILS(aborted, "", events.back().wait());
        const Numbers mark = output = Numbers(ones.size(), 7);
        self.runtime.copy(mark, room.buffer());
        EXPECT_TRUE(room.read() == mark && output == mark);
      }
      self.meet();
    });
  }
}

TEST(CallsOnReference, ARepeatCallAllocatesNothing) {
  run_job({.hosting = Hosting::processes}, [](Rank& self) {
    const OnDevice input(self.runtime, Numbers(100));
    const OnDevice output(self.runtime, Numbers(100));
    // A queue warms up over its first work, and a thread may be late with its first wait.
    std::uint64_t fewest = UINT64_MAX;
    for (int window = 0; window < 10; ++window) {
      const std::uint64_t before = allocation_count();
      for (int call = 0; call < 20; ++call) self.world.all_reduce(input.buffer(), output.buffer());
      fewest = std::min(fewest, allocation_count() - before);
    }
    EXPECT_EQ(fewest, 0);
  });
}

}  // namespace
}  // namespace plait
