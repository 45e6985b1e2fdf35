// Plait's devices pass their suite, and devices with one flaw each do not.

#include <gmock/gmock.h>

#include <thread>

#include "apps/kit/check_tests.hpp"
#include "tests/extension/extended.hpp"
#include "tests/system/collective_check.hpp"

namespace plait::kit {
namespace {

const bool has_device_suites = [] {
  Checks checks = conformance_checks({}, Scope::all_parts);
  // tests/cuda has that one's.
  std::erase_if(checks, [](const Check& check) {
    return !check.part.starts_with("device ") || check.part == "device cuda";
  });
  return add_tests(checks);
}();

enum class Flaw : std::uint8_t {
  none,
  drops_a_source,
  copies_too_little,
  misaligns,
  never_has_room,
  forgets_kernels,
  lacks_fp64,
  is_slow
};

class FlawedQueue final : public Queue {
 public:
  FlawedQueue(std::unique_ptr<Queue> queue, Flaw flaw) : queue_(std::move(queue)), flaw_(flaw) {}

  bool has_room() override { return flaw_ != Flaw::never_has_room && queue_->has_room(); }
  Ticket move(DataType type, Op op, const Move& move) override {
    Move changed = move;
    if (flaw_ == Flaw::drops_a_source) changed.source_count = std::min(move.source_count, 2U);
    return queue_->move(type, op, changed);
  }
  Ticket copy(void* to, const void* from, std::size_t bytes) override {
    return queue_->copy(to, from, flaw_ == Flaw::copies_too_little ? bytes / 2 * 2 : bytes);
  }
  Ticket launch(const KernelLaunch& launch) override {
    if (flaw_ == Flaw::forgets_kernels) return 0;
    return queue_->launch(launch);
  }
  bool help(int seat) override { return queue_->help(seat); }
  bool poll(Ticket ticket) override { return queue_->poll(ticket); }
  void request_wake(Ticket ticket) override { queue_->request_wake(ticket); }
  void drain() noexcept override { queue_->drain(); }

 private:
  std::unique_ptr<Queue> queue_;
  Flaw flaw_;
};

/// Calls its work done only after so long that whoever waits for it has gone to sleep.
class SlowQueue final : public Queue {
 public:
  SlowQueue(std::unique_ptr<Queue> queue, Scheduler& scheduler)
      : queue_(std::move(queue)), scheduler_(scheduler) {}

  bool has_room() override { return scheduler_.now() >= done_at_; }
  Ticket move(DataType type, Op op, const Move& move) override {
    return later(queue_->move(type, op, move));
  }
  Ticket copy(void* to, const void* from, std::size_t bytes) override {
    return later(queue_->copy(to, from, bytes));
  }
  Ticket launch(const KernelLaunch& /*launch*/) override {
    throw std::logic_error("it runs no graphs");
  }
  bool poll(Ticket ticket) override { return ticket < latest_ || has_room(); }
  void request_wake(Ticket /*ticket*/) override {
    if (std::exchange(rings_at_, done_at_) == done_at_) return;
    alarms_.emplace_back([this, time = done_at_] {
      std::this_thread::sleep_until(time);
      scheduler_.ring();
    });
  }
  void drain() noexcept override {}

 private:
  Ticket later(Ticket ticket) {
    done_at_ = scheduler_.now() + Milliseconds(10);
    return latest_ = ticket;
  }

  std::unique_ptr<Queue> queue_;  // The CPU's, whose work is done at once.
  Scheduler& scheduler_;
  Ticket latest_ = 0;
  TimePoint done_at_;
  TimePoint rings_at_;
  std::vector<std::jthread> alarms_;
};

/// Another device, with no inline moves.
class FlawedDevice final : public Device {
 public:
  FlawedDevice(std::unique_ptr<Device> device, Flaw flaw, Scheduler& scheduler)
      : device_(std::move(device)), flaw_(flaw), scheduler_(scheduler) {}

  [[nodiscard]] const DeviceProfile& profile() const override { return device_->profile(); }
  [[nodiscard]] bool is_host() const override { return device_->is_host(); }
  [[nodiscard]] bool supports(DataType type) const override {
    return flaw_ != Flaw::lacks_fp64 || type != DataType::fp64;
  }
  std::shared_ptr<void> allocate(std::size_t bytes) override {
    if (flaw_ != Flaw::misaligns) return device_->allocate(bytes);
    auto memory = device_->allocate(bytes + 64);
    std::byte* inside = static_cast<std::byte*>(memory.get()) + 64;
    return {std::move(memory), inside};
  }
  std::unique_ptr<Queue> make_queue() override {
    if (flaw_ == Flaw::is_slow)
      return std::make_unique<SlowQueue>(device_->make_queue(), scheduler_);
    return std::make_unique<FlawedQueue>(device_->make_queue(), flaw_);
  }
  std::shared_ptr<const KernelProgram> compile(const ir::Kernel& kernel) override {
    return device_->compile(kernel);
  }
  std::shared_ptr<const void> pack(std::shared_ptr<const ir::ConstantBytes> constant) override {
    return device_->pack(std::move(constant));
  }

 private:
  std::unique_ptr<Device> device_;
  Flaw flaw_;
  Scheduler& scheduler_;
};

DeviceType built_on(const Registry& parts, const char* base, const char* name, Flaw flaw) {
  return {name,
          [inner = parts.devices()[base], flaw](Scheduler& scheduler, const DeviceProfile& host) {
            return std::make_unique<FlawedDevice>(inner->make(scheduler, host), flaw, scheduler);
          }};
}

RuntimeOptions with_device(Flaw flaw) {
  return with([flaw](Registry& parts) { parts.add(built_on(parts, "reference", "mine", flaw)); });
}

TEST(DeviceSuite, FindsEachFlaw) {
  ASSERT_TRUE(has_device_suites);
  for (const auto& [flaw, objector] : {std::pair{Flaw::drops_a_source, "MovesEach"},
                                       {Flaw::copies_too_little, "CopiesTo"},
                                       {Flaw::misaligns, "AllocatesAligned"},
                                       {Flaw::never_has_room, "LosesNothing"},
                                       {Flaw::forgets_kernels, "CarriesValues"}}) {
    const Checks checks = conformance_checks(with_device(flaw));
    const auto check = std::ranges::find_if(
        checks, [name = objector](const Check& one) { return one.name.starts_with(name); });
    ASSERT_NE(check, checks.end());
    EXPECT_THROW(check->run(), std::logic_error) << objector;
  }
}

TEST(RegisteredDevices, ACpuWithoutInlineMovesServesThroughItsQueue) {
  EXPECT_EQ(objections_to(with(
                [](Registry& parts) { parts.replace(built_on(parts, "cpu", "cpu", Flaw::none)); })),
            "");
}

/// With room for one piece of work.
TestJob job_on_a_slow_device() {
  return {.ranks = 3, .hosting = Hosting::runtime_each, .make_runtime = [] {
            return Runtime(with(
                [](Registry& parts) { parts.add(built_on(parts, "cpu", "slow", Flaw::is_slow)); }));
          }};
}

TEST(SlowDevices, WakeACollectiveThatSleeps) {
  run_job(job_on_a_slow_device(), [](Rank& self) {
    for (const Collective collective : {Collective::all_reduce, Collective::all_to_all})
      check(self, {.collective = collective, .count = 5, .device = "slow"});
  });
}

TEST(SlowDevices, StillTakeTheMessagesOfSendersThatHaveLeft) {
  run_job(job_on_a_slow_device(), [](Rank& self) {
    std::array value{self.rank};
    if (self.rank != 0) {
      self.world.send(value, 0);
      self.leave();
    }
    self.meet();
    if (self.rank != 0) return;
    const DeviceMemory memory = self.runtime.allocate_on("slow", sizeof value);
    for (const auto& [source, sent] : {std::pair{1, 1}, {any_rank, 2}}) {
      self.world.receive(memory.buffer(DataType::int32), source);
      self.runtime.copy(memory.buffer(DataType::int32), value);
      EXPECT_EQ(value[0], sent);
    }
  });
}

TEST(RegisteredDevices, TheCpuMustHaveTheHostsMemory) {
  const auto change = [](Registry& parts) {
    parts.replace(built_on(parts, "reference", "cpu", Flaw::none));
  };
  EXPECT_FAILS(invalid_argument, "needs the host's memory", Runtime(with(change)));
}

TEST(RegisteredDevices, AreMadeOnceWhenFirstUsed) {
  int made = 0;
  const Runtime runtime(with([&](Registry& parts) {
    parts.add(DeviceType{"mine", [&, inner = parts.devices()["reference"]](
                                     Scheduler& scheduler, const DeviceProfile& host) {
                           ++made;
                           return inner->make(scheduler, host);
                         }});
  }));
  EXPECT_THAT(runtime.devices(), testing::ElementsAre("cpu", "reference", "cuda", "mine"));
  EXPECT_EQ(made, 0);
  for (int use = 0; use < 2; ++use) EXPECT_EQ(runtime.allocate_on("mine", 1).device(), DeviceId{3});
  EXPECT_EQ(made, 1);
  EXPECT_FAILS(invalid_argument, "choose from cpu, cuda, mine, reference",
               runtime.allocate_on("gpu", 1));
}

TEST(RegisteredDevices, CallsThatADeviceCannotServeAreRefusedAndTheGroupGoesOn) {
  run_job({.ranks = 1, .make_runtime = [] { return Runtime(with_device(Flaw::lacks_fp64)); }},
          [](Rank& self) {
            const DeviceMemory mine = self.runtime.allocate_on("mine", 8);
            const DeviceMemory other = self.runtime.allocate_on("reference", 8);
            const Buffer doubles = mine.buffer(DataType::fp64);
            EXPECT_FAILS(invalid_argument, "\"mine\" has no fp64",
                         self.world.broadcast(doubles, 0));
            EXPECT_FAILS(
                invalid_argument, "devices 3 and 1",
                self.world.all_reduce(mine.buffer(DataType::int8), other.buffer(DataType::int8)));
            Buffer nowhere = doubles;
            nowhere.device = DeviceId{9};
            EXPECT_FAILS(invalid_argument, "on device 9", self.world.broadcast(nowhere, 0));
            EXPECT_FAILS(invalid_argument, "on device 9", self.world.send(nowhere, 0));
            EXPECT_FAILS(invalid_argument, "do not fit", mine.buffer(DataType::int32, 1, 2));
            EXPECT_FAILS(invalid_argument, "the source has 1 fp64, but the destination 8 int8",
                         self.runtime.copy(doubles, mine.buffer(DataType::int8)));
            self.world.barrier();
          });
}

}  // namespace
}  // namespace plait::kit
