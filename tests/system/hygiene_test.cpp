// Plait as a guest in a process: forks, leaks, a machine that refuses, and who gets in.

#include <gmock/gmock.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/resource.h>

#include <filesystem>
#include <fstream>

#include "interfaces/host/descriptor.hpp"
#include "tests/support/call_filter.hpp"
#include "tests/system/collective_check.hpp"
#include "tests/system/own_sockets.hpp"
#include "tests/system/process_suite.hpp"

namespace plait {
namespace {

PROCESS_SUITE(Forks);

TEST_P(Forks, AChildCannotUseWhatItInheritsAndDestroysItHarmlessly) {
  run({}, [](Rank& self) {
    std::optional<Stream> stream(self.runtime);
    SharedMemory memory = self.runtime.allocate(4096);
    memory.as<int>()[0] = 7;
    Event event = self.world.barrier(*stream);
    event.wait();
    EXPECT_TRUE(passes_in_child([&] {
      EXPECT_FAILS(invalid_argument, "forked", self.world.barrier());
      EXPECT_FAILS(invalid_argument, "forked", self.runtime.allocate(1));
      event = {};
      stream.reset();
      memory = {};
      self.leave();
      const Runtime last = std::move(self.runtime);
    }));
    EXPECT_EQ(memory.as<int>()[0], 7);
    check(self, {.count = 50'000, .shared_input = true, .stream = &*stream});
  });
}

TEST_P(Forks, DuringCallsOnSharedBuffersChangeNoResult) {
  run({}, [](Rank& self) {
    // Too much for a fork to copy.
    const SharedMemory ballast = self.runtime.allocate(std::size_t{64} << 20U);
    Stream stream(self.runtime);
    const SharedMemory input = self.runtime.allocate(1 << 20);
    const SharedMemory output = self.runtime.allocate(1 << 20);
    for (const int value : {1, 2}) {
      std::ranges::fill(input.as<int>(), value);
      const Event sum = self.world.all_reduce(input.as<int>(), output.as<int>(), Op::sum, stream);
      EXPECT_TRUE(passes_in_child([] {}));
      sum.wait();
      EXPECT_EQ(std::ranges::count(output.as<int>(), 2 * value), output.as<int>().size());
    }
  });
}

TEST_P(Forks, AChildRunsAJobOfItsOwn) {
  if (PLAIT_SANITIZED) GTEST_SKIP() << "sanitizers cannot start threads after a threaded fork";
  run({}, [](Rank& self) {
    self.world.barrier();
    EXPECT_TRUE(passes_in_child([] {
      run_job({.hosting = Hosting::runtime_each, .options = {.transport = GetParam()}},
              [](Rank& inner) { check(inner, {.count = 100}); });
    }));
    check(self, {.count = 100});
  });
}

std::ptrdiff_t count_entries(const std::filesystem::path& directory) {
  return std::distance(std::filesystem::directory_iterator(directory), {});
}

std::ptrdiff_t count_mappings(std::string_view name) {
  std::ifstream maps("/proc/self/maps");
  std::ptrdiff_t count = 0;
  for (std::string line; std::getline(maps, line);)
    count += line.find(name) != std::string::npos ? 1 : 0;
  return count;
}

/// Each cycle makes a runtime and a communicator, uses them and destroys them.
void expect_no_leak(const std::string& transport, int cycles) {
  constexpr int ranks = 2;
  std::string directory = std::filesystem::temp_directory_path() / "plait-test-XXXXXX";
  ASSERT_NE(::mkdtemp(directory.data()), nullptr);
  const auto make_runtime = [&] {
    ::setenv("PLAIT_SOCKET_DIR", directory.c_str(), 1);
    return Runtime();
  };
  const auto holdings = [] {
    return std::array{count_entries("/proc/self/fd"), count_entries("/proc/self/task"),
                      count_mappings("memfd:")};
  };
  run_job({.ranks = ranks, .hosting = Hosting::processes, .make_runtime = make_runtime},
          [&](Rank& self) {
            const auto cycle = [&] {
              const Runtime runtime;
              std::string token = self.rank == 0 ? runtime.create_root_token() : "";
              token.resize(200, ' ');
              self.world.broadcast(token, 0);
              Communicator::from_token(runtime, token, self.rank, ranks, {.transport = transport})
                  .barrier();
            };
            for (int warm_up = 0; warm_up < 3; ++warm_up) cycle();
            const auto before = holdings();
            const std::ptrdiff_t mappings = count_mappings("");
            for (int i = 0; i < cycles; ++i) cycle();
            eventually([&] { return std::ranges::equal(holdings(), before, std::less_equal()); });
            // The allocator keeps some arenas and stacks; a sanitizer's keeps any number.
            EXPECT_TRUE(PLAIT_SANITIZED || count_mappings("") < mappings + 40);
            self.meet();
          });
  EXPECT_EQ(count_entries(directory), 0);
  std::filesystem::remove_all(directory);
}

TEST(Cycles, AThousandLeakNothing) { expect_no_leak("shm", PLAIT_SANITIZED ? 10 : 1000); }

TEST(Cycles, OverTcpLeakNothing) { expect_no_leak("tcp", PLAIT_SANITIZED ? 10 : 100); }

/// Rank 1 is hampered; then all make a group and use it. That works, or fails for that reason.
void expect_result_or_refusal(Rank& self, const std::function<void()>& hamper) {
  std::vector values(100'000, self.rank + 1);
  self.meet();
  if (self.rank == 1) hamper();
  std::optional<Communicator> group;
  try {
    group = self.world.split(0);
    group->all_reduce(values, values);
    EXPECT_EQ(std::ranges::count(values, 3), values.size());
    group->barrier();
  } catch (const Error& error) {
    EXPECT_THAT(error.kind(), testing::AnyOf(ErrorKind::system, ErrorKind::peer_lost))
        << error.what();
    EXPECT_TRUE(self.rank == 1 || std::strstr(error.what(), "rank 1") != nullptr) << error.what();
  }
  self.meet();
}

void set_limit(int resource, rlim_t value) {
  const rlimit limit{value, value};
  ASSERT_EQ(::setrlimit(resource, &limit), 0);
}

PROCESS_SUITE(Refusals);

/// From the second call on, when the links are open, blocks this long are read where they lie.
void check_long_copies(Rank& self) {
  for (const std::size_t count : {14'000, 20'011, 20'011, 32'768, 70'000})
    check_every_collective(self, {.count = count});
}

TEST_P(Refusals, ToReadAPeersMemoryChangeNoResult) {
  for (const int ranks : {2, 3}) {
    run({.ranks = ranks}, [](Rank& self) {
      if (self.rank == 0) refuse(SYS_process_vm_readv);
      check_long_copies(self);
      refuse(SYS_process_vm_readv);
      check_long_copies(self);
    });
  }
}

TEST_P(Refusals, ThatKillAreNotMetWithoutSingleCopies) {
  EXPECT_TRUE(passes_in_child([] {
    ::setenv("PLAIT_SINGLE_COPY", "0", 1);
    refuse(SYS_process_vm_readv, SECCOMP_RET_KILL_PROCESS);
    run({}, check_long_copies);
  }));
}

TEST_P(Refusals, OfDescriptorsAreAnErrorWhereverTheyRunOut) {
  if (PLAIT_SANITIZED) GTEST_SKIP() << "sanitizers need descriptors of their own";
  for (int spare = 0; spare < 18; ++spare) {
    SCOPED_TRACE(spare);
    run({}, [&](Rank& self) {
      expect_result_or_refusal(
          self, [&] { set_limit(RLIMIT_NOFILE, count_entries("/proc/self/fd") - 1 + spare); });
    });
  }
}

TEST_P(Refusals, OfMemoryAreAnErrorWhereverItRunsOut) {
  if (PLAIT_SANITIZED) GTEST_SKIP() << "sanitizers cannot run with a limited address space";
  for (const rlim_t spare_kib : {0, 64, 256, 1024, 4096, 16384}) {
    SCOPED_TRACE(spare_kib);
    run({}, [&](Rank& self) {
      expect_result_or_refusal(self, [&] {
        rlim_t pages = 0;
        std::ifstream("/proc/self/statm") >> pages;
        set_limit(RLIMIT_AS, (pages * ::getpagesize()) + (spare_kib << 10U));
        EXPECT_FAILS(system, "", self.runtime.allocate(std::size_t{1} << 30U));
      });
    });
  }
}

TEST_P(Refusals, OfASystemCallAreAnError) {
  for (const unsigned call : {SYS_memfd_create, SYS_ftruncate, SYS_fallocate, SYS_socket, SYS_bind,
                              SYS_listen, SYS_accept4, SYS_connect, SYS_getsockopt,
                              SYS_sched_getaffinity, SYS_epoll_ctl, SYS_epoll_wait}) {
    if (PLAIT_SANITIZED && call == SYS_sched_getaffinity) continue;  // They call it themselves.
    SCOPED_TRACE(call);
    run({}, [&](Rank& self) { expect_result_or_refusal(self, [&] { refuse(call); }); });
  }
}

TEST(RefusedRuntimes, AreAnError) {
  for (const unsigned call : {SYS_memfd_create, SYS_eventfd2, SYS_epoll_create1, SYS_epoll_wait}) {
    EXPECT_TRUE(passes_in_child([&] {
      refuse(call);
      EXPECT_FAILS(system, "not permitted", Runtime());
    })) << call;
  }
}

PROCESS_SUITE(Strangers);

std::vector<OwnSocket> own_listeners() {
  std::vector<OwnSocket> sockets = own_sockets();
  std::erase_if(sockets, [](const OwnSocket& socket) { return !socket.listens; });
  EXPECT_FALSE(sockets.empty());
  return sockets;
}

Descriptor connect_to(const OwnSocket& listener) {
  Descriptor socket(::socket(listener.storage.ss_family, SOCK_STREAM, 0));
  EXPECT_EQ(::connect(socket.get(), listener.address(), listener.length), 0);
  return socket;
}

TEST_P(Strangers, FindNoOutsideAddressInAOneHostJob) {
  run({}, [](Rank& self) {
    for (const OwnSocket& listener : own_listeners()) {
      if (!listener.is_tcp()) continue;
      EXPECT_EQ(GetParam(), "tcp");
      ASSERT_EQ(listener.storage.ss_family, AF_INET);
      EXPECT_EQ(reinterpret_cast<const sockaddr_in&>(listener.storage).sin_addr.s_addr,
                htonl(INADDR_LOOPBACK));
    }
    self.meet();
  });
}

/// Connects to each of this process's ports, many times in silence and some with garbage.
std::vector<Descriptor> besiege_own_listeners() {
  std::vector<Descriptor> strangers;
  for (const OwnSocket& listener : own_listeners()) {
    for (int i = 0; i < 150; ++i) strangers.push_back(connect_to(listener));
    for (const char byte : {'\0', '\1', 'G', '\xff'}) {
      for (const std::size_t length : {3, 64, 5000}) {
        const std::string garbage(length, byte);
        strangers.push_back(connect_to(listener));
        ::send(strangers.back().get(), garbage.data(), length, MSG_NOSIGNAL);
      }
    }
  }
  return strangers;
}

TEST_P(Strangers, ThatAreSilentOrSendGarbageNeitherJoinNorStopTheJob) {
  run({}, [](Rank& self) {
    const std::vector<Descriptor> strangers = besiege_own_listeners();
    self.meet();
    check(self, {.count = 1000});
    self.meet();
  });
}

TEST(StrangersAtTheRoot, NeitherJoinNorStopTheStartUp) {
  EXPECT_TRUE(passes_in_child([] {
    ::setenv("PLAIT_SOCKET_IFNAME", "lo", 1);
    const Runtime runtime;
    const std::string token = runtime.create_root_token(Reach::network);
    const std::vector<Descriptor> strangers = besiege_own_listeners();
    run_threads(2, [&](int rank) {
      std::array value{rank + 1};
      Communicator::from_token(runtime, token, rank, 2).all_reduce(value, value);
      EXPECT_EQ(value[0], 3);
    });
  }));
}

TEST(AnotherUser, IsHungUpOn) {
  if (::geteuid() != 0) GTEST_SKIP() << "becoming another user takes root";
  run_job({.hosting = Hosting::processes}, [](Rank& self) {
    for (const OwnSocket& listener : own_listeners()) {
      EXPECT_TRUE(passes_in_child([&] {
        constexpr uid_t nobody = 65534;
        ASSERT_EQ(::syscall(SYS_setuid, nobody), 0);
        const Descriptor socket = connect_to(listener);
        // A silent caller of the right user would have twice as long.
        pollfd ended{socket.get(), POLLRDHUP, 0};
        EXPECT_EQ(::poll(&ended, 1, 30'000), 1);
      }));
    }
    check(self, {.count = 100});
  });
}

}  // namespace
}  // namespace plait
