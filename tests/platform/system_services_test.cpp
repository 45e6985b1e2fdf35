// What the platform builds on the kernel: device threads and sockets.

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <fstream>
#include <utility>

#include "apps/kit/expectations.hpp"
#include "apps/kit/memory_network.hpp"
#include "platform/net/packet_socket.hpp"
#include "platform/net/sockets.hpp"
#include "platform/os/memory.hpp"
#include "platform/os/random.hpp"
#include "platform/threads/device_threads.hpp"
#include "platform/threads/waiting.hpp"

namespace plait::kit {
namespace {

using namespace std::chrono_literals;

class Chore final : public Job {
 public:
  Chore(Scheduler& scheduler, std::function<Progress(Job&)> body)
      : Job(scheduler), body_(std::move(body)) {}

 private:
  Progress step() noexcept override { return body_(*this); }

  std::function<Progress(Job&)> body_;
};

class DeviceThreadsTest : public testing::TestWithParam<int> {
 public:
  /// Wakes a job that runs `body` once for each wake.
  std::shared_ptr<Job> start(const std::function<void(Job&)>& body) {
    const auto job = std::make_shared<Chore>(threads, [body](Job& self) {
      body(self);
      return Progress::done;
    });
    job->wake();
    return job;
  }

  bool reaches(int value) {
    return eventually([&] { return count == value; });
  }

  std::atomic<int> count = 0;
  DeviceThreads threads{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(Threads, DeviceThreadsTest, testing::Values(1, 3),
                         testing::PrintToStringParamName());

TEST_P(DeviceThreadsTest, NoWakeIsLostAroundTheMomentOfFallingAsleep) {
  std::atomic<int> asked = 0;
  const auto job = start([&](Job&) { count = asked.load(); });
  for (int round = 1; round <= 300; ++round) {
    const TimePoint until = threads.now() + std::chrono::microseconds(round % 100);
    while (threads.now() < until) relax_cpu();
    asked = round;
    job->wake();
    ASSERT_TRUE(reaches(round));
  }
  threads.stop();
}

TEST_P(DeviceThreadsTest, AJobWokenFromManyThreadsRunsOnOneAtATime) {
  std::atomic<int> asked = 0;
  std::atomic<bool> inside = false;
  const auto job = start([&](Job&) {
    EXPECT_FALSE(inside.exchange(true));
    count = asked.load();
    inside = false;
  });
  std::array<std::jthread, 3> wakers;
  for (std::jthread& waker : wakers) {
    waker = std::jthread([&] {
      for (int i = 0; i < 5000; ++i) {
        ++asked;
        job->wake();
      }
    });
  }
  EXPECT_TRUE(reaches(15000));
  wakers = {};
  threads.stop();
}

TEST_P(DeviceThreadsTest, TimersAndTheDoorbellAreServedWhileOtherJobsNeverRest) {
  for (int i = 0; i < GetParam(); ++i) {
    std::make_shared<Chore>(threads, [](Job&) { return Progress::blocked; })->wake();
  }
  start([&](Job& self) {
    if (count == 0) threads.wake_later(self, threads.now() + 1ms, std::nullopt);
    if (count == 1) threads.wake_later(self, never, threads.rings());
    ++count;
  });
  ASSERT_TRUE(reaches(2));
  signal_event(threads.doorbell());
  EXPECT_TRUE(reaches(3));
}

TEST_P(DeviceThreadsTest, ATimerWakesSleepingThreadsAndIsNeverEarly) {
  const TimePoint due = threads.now() + 5ms;
  start([&](Job& self) {
    if (++count == 1) return threads.wake_later(self, due, std::nullopt);
    EXPECT_GE(threads.now(), due);
  });
  EXPECT_TRUE(reaches(2));
  threads.stop();
}

TEST_P(DeviceThreadsTest, ARingJustBeforeAJobRestsStillWakesIt) {
  start([&](Job& self) {
    const std::uint32_t rings = threads.rings();
    threads.ring();
    if (++count == 1) threads.wake_later(self, never, rings);
  });
  EXPECT_TRUE(reaches(2));
}

TEST_P(DeviceThreadsTest, TheDoorbellWakesASleepingCallerOnceForEachWrite) {
  constexpr int writes = 50;
  const std::jthread caller([&] {
    const TimePoint deadline = threads.now() + 60s;  // Later than `reaches` gives up.
    for (int round = 1; round <= writes; ++round) {
      wait_until(threads, deadline, [&] { return std::cmp_greater_equal(threads.rings(), round); });
      count = round;
    }
  });
  for (int round = 1; round <= writes; ++round) {
    signal_event(threads.doorbell());
    ASSERT_TRUE(reaches(round));
  }
  EXPECT_EQ(threads.rings(), writes);
}

TEST_P(DeviceThreadsTest, AJobMayWaitForAnotherJob) {
  start([&](Job&) {
    start([&](Job&) {
      count = 1;
      threads.ring();
    });
    wait_until(threads, never, [&] { return count == 1; });
    count = 2;
  });
  EXPECT_TRUE(reaches(2));
}

TEST_P(DeviceThreadsTest, AnIdleThreadStaysAsleep) {
  start([&](Job&) { count = ::gettid(); });
  ASSERT_TRUE(eventually([&] { return count != 0; }));
  // The state and the numbers of context switches.
  const auto activity = [&] {
    std::ifstream status("/proc/self/task/" + std::to_string(count) + "/status");
    std::string lines;
    for (std::string line; std::getline(status, line);) {
      if (line.starts_with("State") || line.find("ctxt") != std::string::npos) lines += line;
    }
    return lines;
  };
  EXPECT_TRUE(eventually([&] {
    const std::string before = activity();
    std::this_thread::sleep_for(50ms);
    return before.find("sleeping") != std::string::npos && activity() == before;
  }));
}

TEST_P(DeviceThreadsTest, SignalsAreBlockedOnDeviceThreadsOnly) {
  const auto blocks = [](int signal) {
    sigset_t mask;
    ::pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    return ::sigismember(&mask, signal) == 1;
  };
  start([&](Job&) {
    EXPECT_TRUE(threads.is_current_thread());
    EXPECT_TRUE(blocks(SIGINT) && blocks(SIGTERM) && blocks(SIGCHLD));
    EXPECT_FALSE(blocks(SIGSEGV));
    ++count;
  });
  EXPECT_TRUE(reaches(1));
  EXPECT_FALSE(threads.is_current_thread());
  EXPECT_FALSE(blocks(SIGTERM));
}

TEST_P(DeviceThreadsTest, StoppingDropsJobsThatRest) {
  const std::weak_ptr<Job> job = start([&](Job& self) {
    threads.wake_later(self, never, threads.rings());
    ++count;
  });
  ASSERT_TRUE(reaches(1));
  EXPECT_FALSE(job.expired());
  threads.stop();
  EXPECT_TRUE(job.expired());
}

/// The kit's network passes the same tests as the real one, so it is a fair stand-in.
class SocketTest : public testing::TestWithParam<std::string> {
 public:
  SocketTest() {
    if (GetParam() == "pieces") memory.deliver_in_pieces(3);
  }

  static PacketSocket::Received receive(PacketSocket& socket) {
    std::optional<PacketSocket::Received> packet;
    eventually([&] { return (packet = socket.receive()).has_value(); });
    return std::move(packet.value());
  }

  static bool ends(PacketSocket& socket) {
    return eventually([&] { return !socket.receive() && !socket.ended().empty(); });
  }

  std::atomic<int> calls = 0;
  DeviceThreads threads{1};
  MemoryNetwork memory;
  std::unique_ptr<Network> system = system_network(threads.reactor());
  Network& network = GetParam() == "system" ? *system : memory;
  std::string address = "unix:plait-test-" + random_hex(8);
  std::unique_ptr<Listener> listener = network.listen(address);
  PacketSocket client{network.connect(address), 1U << 20U};
  PacketSocket server{listener->accept(), 1U << 20U};
};

INSTANTIATE_TEST_SUITE_P(Networks, SocketTest, testing::Values("system", "memory", "pieces"),
                         [](const auto& test) { return test.param; });

TEST_P(SocketTest, PacketsArriveWholeAndInOrder) {
  EXPECT_FALSE(server.receive());
  for (const char* text : {"first", "", "third"}) client.send(text);
  for (const char* text : {"first", "", "third"}) EXPECT_EQ(receive(server).bytes, text);
}

TEST_P(SocketTest, APacketLargerThanTheKernelsBufferGetsThrough) {
  std::string text(GetParam() == "pieces" ? 1000 : 1'000'000, ' ');
  for (std::size_t i = 0; i < text.size(); ++i) text[i] = static_cast<char>(i % 251);
  client.send(text);
  std::optional<PacketSocket::Received> packet;
  while (!(packet = server.receive())) client.flush();
  EXPECT_TRUE(packet->bytes == text);
}

TEST_P(SocketTest, DescriptorsComeWithTheirOwnPacket) {
  client.send("before");
  client.send("file", {create_memory_file("test", 12288).get()});
  client.send("after");
  EXPECT_TRUE(receive(server).descriptors.empty());
  EXPECT_EQ(size_of_memory_file(receive(server).descriptors.at(0).get()), 12288);
  EXPECT_TRUE(receive(server).descriptors.empty());
}

TEST_P(SocketTest, WhatFollowsAPacketStaysInTheSocket) {
  client.send("one");
  client.send("two");
  receive(server);
  PacketSocket next(server.release(), 100);
  EXPECT_EQ(receive(next).bytes, "two");
}

TEST_P(SocketTest, AnOversizedPacketEndsTheConnection) {
  PacketSocket strict(server.release(), 4);
  client.send("12345");
  ASSERT_TRUE(ends(strict));
  EXPECT_THAT(strict.ended(), testing::HasSubstr("protocol"));
}

TEST_P(SocketTest, LastWordsOutliveTheirSenderAndWritingToItRaisesNoSignal) {
  client.send("farewell");
  client.release();
  server.send("anybody there?");
  EXPECT_TRUE(server.flush());
  EXPECT_EQ(receive(server).bytes, "farewell");
  EXPECT_TRUE(ends(server));
}

TEST_P(SocketTest, OnlyTheLatestHandlerIsCalled) {
  server.when_ready([&] { calls += 100; });
  server.when_ready([&] { ++calls; });
  client.send("ping");
  EXPECT_TRUE(eventually([&] { return calls == 1; }));
  server.when_ready([&] { ++calls; });
  EXPECT_TRUE(eventually([&] { return calls == 2; })) << "the packet is still unread";
}

TEST_P(SocketTest, AListenerAnnouncesACaller) {
  EXPECT_EQ(listener->accept(), nullptr);
  listener->when_readable([&] { ++calls; });
  const auto caller = network.connect(address);
  EXPECT_TRUE(eventually([&] { return calls == 1; }));
  EXPECT_NE(listener->accept(), nullptr);
}

TEST_P(SocketTest, AnAddressHasOneListenerAndThenNone) {
  EXPECT_TRUE(fails([&] { network.listen(address); }, ErrorKind::system, address));
  listener.reset();
  PacketSocket late(network.connect(address), 100);
  EXPECT_TRUE(ends(late));
}

}  // namespace
}  // namespace plait::kit
