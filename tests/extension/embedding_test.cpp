// What a host may choose: threads, cores, the log, and actors of its own.

#include <sched.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <mutex>
#include <set>

#include "plait/actor.hpp"
#include "platform/os/hardware.hpp"
#include "tests/extension/extended.hpp"

namespace plait::kit {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

/// The CPUs of each thread that Plait has started, once there are `count`.
std::multiset<int> cpus_of_device_threads(std::size_t count) {
  std::multiset<int> cpus;
  std::size_t found = 0;
  eventually([&] {
    cpus.clear();
    found = 0;
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
      std::string name;
      std::ifstream(task.path() / "comm") >> name;
      cpu_set_t set;
      if (name != "plait-device" ||
          ::sched_getaffinity(std::stoi(task.path().filename()), sizeof set, &set) != 0)
        continue;
      ++found;
      for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (CPU_ISSET(cpu, &set)) cpus.insert(cpu);
      }
    }
    return found == count;
  });
  EXPECT_EQ(found, count);
  return cpus;
}

TEST(DeviceThreads, ArePinnedToTheHostsChoiceInTurn) {
  const std::vector<int> allowed = allowed_cpus();
  const Runtime runtime({.device_threads = 3, .device_cpus = {allowed.back(), allowed.front()}});
  EXPECT_EQ(cpus_of_device_threads(3),
            std::multiset({allowed.back(), allowed.front(), allowed.back()}));
  EXPECT_EQ(allowed_cpus(), allowed);
}

TEST(DeviceThreads, AreOneForEachChosenCpu) {
  const int cpu = allowed_cpus().back();
  const Runtime runtime({.device_cpus = {cpu}});
  EXPECT_EQ(cpus_of_device_threads(1), std::multiset({cpu}));
}

TEST(DeviceThreads, RefuseACpuThatIsNotThere) {
  for (const int cpu : {-1, 1023, 1 << 20}) {
    EXPECT_TRUE(fails([&] { Runtime({.device_cpus = {cpu}}); }, ErrorKind::invalid_argument,
                      "device_cpus has " + std::to_string(cpu)));
  }
}

TEST(LentThreads, RunAWholeJobAndComeBack) {
  std::mutex mutex;
  std::vector<std::future<void>> loans;
  const auto lend = [&](const std::function<void()>& serve) {
    const std::scoped_lock lock(mutex);
    loans.push_back(std::async(std::launch::async, serve));
  };
  const RuntimeOptions options{.device_threads = 2, .lend_thread = lend};
  Ranks{.runtime = options, .ranks = 2}.run([](const Runtime& runtime, Communicator& world) {
    Stream stream(runtime);
    std::vector values(100'000, world.rank() + 1);
    const Event done = world.all_reduce(values, values, Op::sum, stream);
    EXPECT_TRUE(eventually([&] { return done.poll(); }));
    EXPECT_THAT(values, testing::Each(3));
    cpus_of_device_threads(0);
  });
  check_graphs(options, {.threads = 3});
  EXPECT_EQ(loans.size(), 6);
  for (const auto& loan : loans) EXPECT_EQ(loan.wait_for(30s), std::future_status::ready);
}

TEST(LentThreads, MayBeginAfterTheRuntimeHasStopped) {
  std::function<void()> late;
  static_cast<void>(Runtime({.lend_thread = [&](auto serve) { late = std::move(serve); }}));
  EXPECT_EQ(std::async(std::launch::async, late).wait_for(30s), std::future_status::ready);
}

TEST(LentThreads, AreNeitherTheCallerNorPinned) {
  const auto on_the_spot = [](const auto& serve) { serve(); };
  EXPECT_TRUE(fails([&] { Runtime({.lend_thread = on_the_spot}); }, ErrorKind::invalid_argument,
                    "another thread"));
  EXPECT_TRUE(fails([&] { Runtime({.device_cpus = {0}, .lend_thread = on_the_spot}); },
                    ErrorKind::invalid_argument, "does not pin"));
}

TEST(LogSink, GetsEveryLineAndMayThrow) {
  std::mutex mutex;
  std::string text;
  const auto log = [&](LogLevel level, std::string_view line) {
    const std::scoped_lock lock(mutex);
    text.append(level == LogLevel::warn ? "warn " : "info ").append(line).append("\n");
    throw std::runtime_error("the disk is full");
  };
  Ranks{.runtime = {.log = log}, .ranks = 2}.run(
      [&](const Runtime& /*runtime*/, Communicator& world) {
        world.barrier();
        world.abort();
        EXPECT_TRUE(eventually([&] {
          const std::scoped_lock lock(mutex);
          return text.find("warn rank") != std::string::npos;
        }));
      });
  EXPECT_THAT(text,
              HasSubstr("info group \"world\": rank 0 to rank 1, for collectives: shared memory"));
}

TEST(HostActors, HearEventsAndAskComponents) {
  std::promise<std::string> heard;
  const auto monitor = [&](Context& context) {
    context.subscribe<schema::GroupFailed>([&](auto event) {
      const std::string group = context.services().handles.get<Group>(event.getGroup())->name();
      const Payload question =
          Payload::make<schema::ReadLayout>([](auto shape) { shape.setShape("2x3"); });
      context.ask(actors::topology_matcher, question, 30s, [&heard, group](const Payload& answer) {
        const auto pods = answer.as<schema::ReadLayout::Reply>().getLayout().getSuperPods();
        heard.set_value(group + " " + std::to_string(pods[0][1][2]));
      });
    });
    return std::make_unique<Actor>();
  };
  const Runtime runtime(with([&](Registry& parts) { parts.add("monitor", monitor); }));
  auto alone =
      Communicator::from_token(runtime, runtime.create_root_token(), 0, 1, {.name = "solo"});
  alone.abort();
  EXPECT_EQ(heard.get_future().get(), "solo 5");
}

TEST(HostActors, AnswerTheHostsThreads) {
  const auto doubler = [](Context& context) {
    context.answer<schema::Signature>([](auto request, const Responder& responder) {
      responder.reply<schema::Signature>(
          [&](auto reply) { reply.setCount(2 * request.getCount()); });
    });
    return std::make_unique<Actor>();
  };
  const Runtime runtime(with([&](Registry& parts) { parts.add("doubler", doubler); }));
  const Payload request =
      Payload::make<schema::Signature>([](auto number) { number.setCount(21); });
  EXPECT_EQ(ask(runtime, "doubler", request).as<schema::Signature>().getCount(), 42);
  EXPECT_TRUE(fails([&] { ask(runtime, "tripler", request); }, ErrorKind::internal, "no actor"));
}

TEST(HostActors, ThatCannotStartFailTheRuntime) {
  const auto broken = [](Context& context) -> std::unique_ptr<Actor> {
    context.ask(actors::topology_matcher, Payload::make<schema::Locate>(), 1s,
                [](const Payload&) {});
    throw Error(ErrorKind::system, "no licence");
  };
  EXPECT_TRUE(fails([&] { Runtime(with([&](Registry& parts) { parts.add("zed", broken); })); },
                    ErrorKind::system, "no licence"));
}

}  // namespace
}  // namespace plait::kit
