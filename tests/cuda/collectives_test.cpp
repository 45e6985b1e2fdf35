// Collectives and messages whose buffers are on a card. Each job runs in processes of its own,
// since one that has used CUDA cannot fork ranks.

#include <dlfcn.h>

#include <cstdlib>
#include <numeric>

#include "platform/devices/cuda/card.hpp"
#include "tests/system/faults.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;
using Numbers = std::vector<std::int32_t>;

constexpr const char* card = "cuda";
/// Of int32, with the settings below: so few go through the host, and so many fill several slots.
constexpr std::size_t few = 131;
constexpr std::size_t many = 300'007;

void run_on_card(const TestJob& job, const RankBody& body) {
  EXPECT_TRUE(passes_in_child([&] {
    ::setenv("PLAIT_CUDA_BUFFER_MIB", "1", 1);
    ::setenv("PLAIT_CUDA_SHARE_FROM_KIB", "16", 1);
    run_job(job, body);
  }));
}

void run_processes(int ranks, const RankBody& body) {
  run_on_card({.ranks = ranks, .hosting = Hosting::processes}, body);
}

Numbers counting_from(int first, std::size_t count) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

class OnCard {
 public:
  OnCard(const Runtime& runtime, const Numbers& values)
      : runtime_(runtime), memory_(runtime.allocate_on(card, sizeof values[0] * values.size())) {
    runtime.copy(values, buffer());
  }

  [[nodiscard]] Buffer buffer() const { return memory_.buffer(DataType::int32); }
  [[nodiscard]] Numbers read() const {
    Numbers values(buffer().count);
    runtime_.copy(buffer(), values);
    return values;
  }

 private:
  Runtime runtime_;
  DeviceMemory memory_;
};

/// This process's calls of the driver, for a test to watch or to spoil.
cuda::Driver& driver_calls() { return const_cast<cuda::Driver&>(cuda::driver()); }

/// How many bytes the process copies between the card and the host meanwhile.
std::size_t bytes_through_host(const std::function<void()>& action) {
  static std::atomic<std::size_t> bytes;
  static const auto copy = cuda::driver().copy;
  driver_calls().copy.attempt = [](auto to, auto from, std::size_t size, auto stream) {
    for (const cuda::Address side : {to, from})
      bytes += cuda::Card::holder_of(std::bit_cast<void*>(side)) ? 0 : size;
    return copy.attempt(to, from, size, stream);
  };
  bytes = 0;
  action();
  return bytes;
}

/// Checks an all-reduce and a message, and that both went that way.
void expect_way(Rank& self, bool through_host) {
  const OnCard values(self.runtime, Numbers(many, self.rank + 1));
  const OnCard received(self.runtime, Numbers(many, -1));
  const std::size_t of_message = bytes_through_host([&] {
    self.world.batch_send_receive(std::array{Send{values.buffer(), self.right()}},
                                  std::array{Receive{received.buffer(), self.left()}});
  });
  const std::size_t of_collective =
      bytes_through_host([&] { self.world.all_reduce(values.buffer(), values.buffer()); });
  EXPECT_TRUE(received.read() == Numbers(many, self.left() + 1));
  EXPECT_TRUE(values.read() == Numbers(many, self.size * (self.size + 1) / 2));
  EXPECT_EQ(of_collective, through_host ? 8 * many : 0);
  if (self.size == 2) {
    EXPECT_EQ(of_message, through_host ? 8 * many : 0);
  }
}

/// A stream of the caller's, whose work does not begin before `release`.
class HeldStream {
 public:
  HeldStream() {
    const auto call_on_host = reinterpret_cast<int (*)(cuda::StreamHandle, void (*)(void*), void*)>(
        ::dlsym(::dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchHostFunc"));
    const auto hold = [](void* flag) { static_cast<std::atomic<bool>*>(flag)->wait(false); };
    const cuda::Card::Scope scope(*card_);
    EXPECT_EQ(call_on_host(stream_.get(), hold, &is_released_), 0);
  }
  ~HeldStream() {
    release();
    cuda::Card::Scope(*card_)->synchronize_stream.attempt(stream_.get());
  }

  [[nodiscard]] CudaStream stream() const { return {stream_.get()}; }
  void copy(Buffer from, Buffer to) const {
    cuda::Card::Scope(*card_)->copy(cuda::address_of(to.data), cuda::address_of(from.data),
                                    bytes_of(to), stream_.get());
  }
  void release() {
    is_released_ = true;
    is_released_.notify_all();
  }

 private:
  std::shared_ptr<cuda::Card> card_ = std::make_shared<cuda::Card>(0);
  std::shared_ptr<cuda::StreamState> stream_ = card_->make_stream();
  std::atomic<bool> is_released_ = false;
};

HOSTED_SUITE(OnCards);

TEST_P(OnCards, CollectivesMatchTheModel) {
  run_on_card({.ranks = 3, .hosting = GetParam()}, [](Rank& self) {
    Stream stream(self.runtime);
    for (const std::size_t count : {0, 131, 40'003}) {
      check_every_collective(self,
                             {.count = count,
                              .stream = GetParam() == Hosting::one_runtime ? &stream : nullptr,
                              .device = card});
    }
  });
}

TEST(CallsOnCards, ALargeCallStaysOnTheCard) {
  for (const int ranks : {1, 2, 4})
    run_processes(ranks, [](Rank& self) { expect_way(self, false); });
}

TEST(CallsOnCards, EachAlgorithmRunsThroughSlots) {
  run_processes(4, [](Rank& self) {
    for (const char* algorithm : {"mesh_one_shot", "ring", "H-D_R"}) {
      std::string token = self.runtime.create_root_token();
      self.world.broadcast(token, 0);
      Communicator world = Communicator::from_token(self.runtime, token, self.rank, self.size,
                                                    {.timeout = patience, .algorithm = algorithm});
      std::swap(world, self.world);
      expect_way(self, false);
      for (const Collective collective : {Collective::reduce_scatter, Collective::broadcast})
        check(self, {.collective = collective, .count = 70'001, .root = 1, .device = card});
      std::swap(world, self.world);
    }
  });
}

TEST(CallsOnCards, FloatsHaveTheHostsBitsAtAnyAlignment) {
  run_on_card({.ranks = 3, .options = {.deterministic = "strict"}}, [](Rank& self) {
    for (const DataType type : {DataType::bf16, DataType::fp32}) {
      for (const Op op : {Op::sum, Op::prod, Op::min, Op::avg}) {
        for (const std::size_t misalignment : {0, 1, 4}) {
          check(self, {.count = 9001,
                       .type = type,
                       .op = op,
                       .misalignment = misalignment,
                       .device = card});
        }
      }
    }
  });
}

TEST(CallsOnCards, DataGoesThroughTheHostIfOneRankCannotShare) {
  const std::array<void (*)(), 2> refusals{
      [] {
        driver_calls().import_memory.attempt = [](auto...) { return 1; };
        driver_calls().export_memory.attempt = [](auto...) { return 1; };
      },
      [] { ::setenv("PLAIT_CUDA_BUFFER_MIB", "0", 1); }};
  for (const auto refuse : refusals) {
    run_on_card({.ranks = 4, .hosting = Hosting::processes, .options = {.algorithm = "ring"}},
                [&](Rank& self) {
                  if (self.rank == 2) refuse();
                  for (int call = 0; call < 2; ++call) expect_way(self, true);
                });
  }
}

TEST(CallsOnCards, AFullCardCostsOnlySpeed) {
  run_processes(2, [](Rank& self) {
    const OnCard values(self.runtime, Numbers(many, 1));
    if (self.rank == 1)
      driver_calls().allocate.attempt = [](auto...) { return cuda::out_of_memory; };
    self.world.all_reduce(values.buffer(), values.buffer());
    EXPECT_TRUE(values.read() == Numbers(many, 2));
  });
}

// With a ring, the rank on the CPU is no neighbour of one rank, and as a root it only sends.
TEST(CallsOnCards, AnyRankMayUseTheHostInAnyCall) {
  run_on_card({.ranks = 4, .hosting = Hosting::runtime_each, .options = {.algorithm = "ring"}},
              [](Rank& self) {
                for (int on_host = 0; on_host <= self.size; on_host += 2) {
                  check_every_collective(
                      self, {.count = 5003, .device = self.rank == on_host ? nullptr : card});
                }
                for (int call = 0; call < 40; ++call) {
                  check(self, {.collective = Collective::broadcast,
                               .count = 5003,
                               .device = self.rank == 0 && call % 9 != 8 ? nullptr : card});
                }
              });
}

TEST(CallsOnCards, ACallThatOutgrowsThePinnedMemoryFlowsThroughIt) {
  run_on_card({.hosting = Hosting::tcp}, [](Rank& self) {
    for (const Collective collective : {Collective::all_reduce, Collective::all_to_all_v}) {
      check(self, {.collective = collective,
                   .count = collective == Collective::all_reduce ? 2'500'003U : 700'001U,
                   .in_place = self.rank == 0 && collective == Collective::all_reduce,
                   .device = card});
    }
  });
}

TEST(CallsOnCards, OneSideOfACallMayBeInTheHostsMemory) {
  run_on_card({}, [](Rank& self) {
    for (const std::size_t count : {few, many}) {
      check(self, {.count = count,
                   .shared_input = self.rank == 0,
                   .shared_output = self.rank == 1,
                   .device = card});
    }
  });
}

TEST_P(OnCards, MessagesKeepTheirOrderAmongThoseOfTheHost) {
  run_on_card({.hosting = GetParam()}, [](Rank& self) {
    constexpr std::array<std::size_t, 5> counts{5, 100'003, 0, 3000, 70'001};
    constexpr int messages = 30;
    std::vector<Numbers> on_host;
    std::vector<OnCard> on_card;
    for (int message = 0; message < messages; ++message) {
      on_host.push_back(counting_from(self.rank == 0 ? message : -1, counts[message % 5]));
      on_card.emplace_back(self.runtime, on_host.back());
    }
    const auto uses_card = [&](int message) { return message % (self.rank + 2) != 0; };
    std::vector<Event> events;
    for (int message = 0; message < messages; ++message) {
      const Buffer buffer =
          uses_card(message) ? on_card[message].buffer() : Buffer(on_host[message]);
      events.push_back(self.rank == 0 ? self.world.start_send(buffer, 1)
                                      : self.world.start_receive(buffer, 0));
    }
    for (int message = 0; message < messages; ++message) {
      events[message].wait();
      EXPECT_TRUE((uses_card(message) ? on_card[message].read() : on_host[message]) ==
                  counting_from(message, counts[message % 5]))
          << message;
    }
  });
}

TEST(CallsOnCards, BeginAfterTheCallersStreamAndDoNotBlockTheCaller) {
  run_processes(2, [](Rank& self) {
    Stream stream(self.runtime);
    for (const std::size_t count : {few, many}) {
      const OnCard stale(self.runtime, Numbers(count, -1));
      const OnCard fresh(self.runtime, Numbers(count, self.rank + 1));
      const OnCard input(self.runtime, Numbers(count, -1));
      const OnCard sum(self.runtime, Numbers(count));
      const OnCard received(self.runtime, Numbers(count));
      // A first call allocates, which may wait for the whole card.
      self.world.all_reduce(input.buffer(), sum.buffer());
      self.world.batch_send_receive(std::array{Send{input.buffer(), self.left()}},
                                    std::array{Receive{received.buffer(), self.left()}});
      HeldStream held;
      held.copy(fresh.buffer(), input.buffer());
      held.copy(stale.buffer(), received.buffer());
      CallOptions how(stream);
      how.after = held.stream();
      const std::array events{
          self.world.all_reduce(input.buffer(), sum.buffer(), Op::sum, how),
          self.world.start_send(input.buffer(), self.left(), 0, {}, held.stream()),
          self.world.start_receive(received.buffer(), self.left(), 0, nullptr, {}, held.stream())};
      self.meet();
      // Time for a call that is too early to show, and for one that waits to fall asleep.
      std::this_thread::sleep_for(self.rank * 50ms);
      held.release();
      for (const Event& event : events) event.wait();
      EXPECT_TRUE(sum.read() == Numbers(count, 3));
      EXPECT_TRUE(received.read() == Numbers(count, self.left() + 1));
    }
  });
}

TEST(CallsOnCards, ATimeoutDoesNotWaitForTheCallersStream) {
  run_processes(2, [](Rank& self) {
    const OnCard values(self.runtime, Numbers(many));
    self.world.all_reduce(values.buffer(), values.buffer());
    const HeldStream held;
    CallOptions how(200ms);
    if (self.rank == 1) how.after = held.stream();
    EXPECT_FAILS(timeout, "all_reduce",
                 self.world.all_reduce(values.buffer(), values.buffer(), Op::sum, how));
  });
}

TEST(CallsOnCards, ABadBufferOrStreamLeavesTheCommunicatorUsable) {
  run_processes(2, [](Rank& self) {
    const OnCard values(self.runtime, Numbers(few));
    Numbers on_host(few);
    Buffer mislabelled = on_host;
    mislabelled.device = DeviceId::cuda;
    const auto own = std::make_shared<cuda::Card>(0);
    const auto stream = own->make_stream();
    if (self.rank == 0) {
      EXPECT_FAILS(invalid_argument, "no card's memory",
                   self.world.all_reduce(values.buffer(), mislabelled));
      EXPECT_FAILS(invalid_argument, "no card's memory", self.world.send(mislabelled, 1));
      const cuda::Card::Scope scope(*own);
      scope->begin_capture(stream.get(), cuda::relaxed_capture);
      EXPECT_FAILS(invalid_argument, "captured",
                   self.world.broadcast(values.buffer(), 0, CudaStream{stream.get()}));
      cuda::GraphHandle graph = nullptr;
      scope->end_capture(stream.get(), &graph);
      scope->destroy_graph(graph);
    }
    expect_way(self, false);
  });
}

TEST(CallsOnCards, AMismatchIsNamedWhicheverWayTheRanksWouldTake) {
  for (const bool is_first_call : {true, false}) {
    for (const std::size_t other : {few, many + 1}) {
      run_processes(2, [&](Rank& self) {
        if (!is_first_call) expect_way(self, false);
        const OnCard values(self.runtime, Numbers(self.rank == 0 ? many : other));
        EXPECT_FAILS(mismatch, "all_reduce",
                     self.world.all_reduce(values.buffer(), values.buffer()));
      });
    }
  }
}

TEST(CallsOnCards, APeerThatDoesNotComeIsNamed) {
  run_processes(2, [](Rank& self) {
    const OnCard values(self.runtime, Numbers(many));
    if (self.rank == 0) {
      EXPECT_FAILS(timeout, "rank 1",
                   self.world.all_reduce(values.buffer(), values.buffer(), Op::sum, 200ms));
    }
    self.meet();
  });
}

TEST(CallsOnCards, ACardThatFailsEndsTheCallOnEveryRank) {
  for (const std::size_t count : {few, many}) {
    run_processes(2, [&](Rank& self) {
      static const auto query = cuda::driver().query_event;
      static std::atomic<bool> has_failed = false;
      driver_calls().query_event.attempt = [](auto event) {
        constexpr cuda::Result illegal_address = 700;
        return has_failed ? illegal_address : query.attempt(event);
      };
      const OnCard values(self.runtime, Numbers(count));
      self.world.all_reduce(values.buffer(), values.buffer());
      self.meet();
      has_failed = self.rank == 1;
      EXPECT_FAILS(system, "rank 1: CUDA's cuEventQuery failed with error 700",
                   self.world.all_reduce(values.buffer(), values.buffer()));
    });
  }
}

TEST(CallsOnCards, SurvivorsOfADeathShrinkAndShareSlotsAgain) {
  run_on_card({.ranks = 3, .hosting = Hosting::processes, .killed_rank = 2}, [](Rank& self) {
    const OnCard values(self.runtime, Numbers(many));
    self.world.all_reduce(values.buffer(), values.buffer());
    self.meet();
    const std::jthread killer([&] {
      std::this_thread::sleep_for(20ms);
      if (self.rank == 2) std::raise(SIGKILL);
    });
    EXPECT_FAILS(peer_lost, "lost rank 2", [&] {
      while (true) self.world.all_reduce(values.buffer(), values.buffer());
    }());
    std::atomic<int> arrivals = 0;
    Rank survivor(self.runtime, self.world.shrink(), arrivals);
    self.leave();
    expect_way(survivor, false);
  });
}

// Ranks that are threads read each other's slots by address, so those must outlive their owner.
TEST(CallsOnCards, ARankMayLeaveWhileOthersReadItsSlots) {
  run_on_card({.ranks = 3, .hosting = Hosting::runtime_each}, [](Rank& self) {
    const OnCard values(self.runtime, Numbers(many));
    Stream stream(self.runtime);
    std::vector<Event> events(self.rank == 0 ? 20 : 21);
    for (Event& event : events)
      event = self.world.all_reduce(values.buffer(), values.buffer(), Op::sum, stream);
    events.front().wait();
    self.meet();
    if (self.rank == 0) {
      self.world.abort();
      self.leave();
    } else {
      EXPECT_FAILS(aborted, "", events.back().wait());
    }
    self.meet();
    EXPECT_TRUE(values.read() == Numbers(many));
  });
}

TEST(CallsOnCards, ACommunicatorGivesBackAllThatItTook) {
  run_processes(2, [](Rank& self) {
    static std::atomic<int> held = 0;
    static const cuda::Driver real = cuda::driver();
    const auto use_a_group = [&] {
      std::atomic<int> arrivals = 0;
      Rank member(self.runtime, *self.world.split(0), arrivals);
      expect_way(member, false);
    };
    use_a_group();
    cuda::Driver& calls = driver_calls();
    calls.allocate.attempt = [](auto... all) { return ++held, real.allocate.attempt(all...); };
    calls.free.attempt = [](auto... all) { return --held, real.free.attempt(all...); };
    calls.import_memory.attempt = [](auto... all) {
      return ++held, real.import_memory.attempt(all...);
    };
    calls.close_imported.attempt = [](auto... all) {
      return --held, real.close_imported.attempt(all...);
    };
    use_a_group();
    eventually([] { return held <= 0; });
  });
}

}  // namespace
}  // namespace plait
