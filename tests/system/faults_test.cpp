// What the other ranks get when a process dies, stops or disagrees, and how they carry on.

#include <gmock/gmock.h>
#include <sys/syscall.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "platform/random.hpp"
#include "platform/read_file.hpp"
#include "platform/variables.hpp"
#include "tests/support/process.hpp"
#include "tests/system/collective_check.hpp"
#include "tests/system/hosts.hpp"
#include "tests/system/own_sockets.hpp"
#include "tests/system/process_suite.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

std::string named(int rank) { return "rank " + std::to_string(rank); }

std::vector<int> gather(Communicator& group, int own) {
  std::vector<int> all(group.size());
  group.all_gather(std::span(&own, 1), all, patience);
  return all;
}

void wait_for_failure(Communicator& group) {
  std::array<int, 1> nothing{};
  group.receive(nothing, any_rank, 99);
}

void stop(pid_t process) {
  ::kill(process, SIGSTOP);
  eventually([&] {
    std::string status;
    std::getline(std::ifstream("/proc/" + std::to_string(process) + "/stat"), status);
    return status.find(") T ") != std::string::npos;
  });
}

PROCESS_SUITE(Deaths);

TEST_P(Deaths, DuringStartUpAreNamed) {
  for (const int victim : {0, 1}) {
    run({.ranks = 3, .killed_rank = victim}, [&](Rank& self) {
      std::string token = self.runtime.create_root_token();
      self.world.broadcast(token, 0);
      self.meet();
      const std::jthread killer([&] {
        // Until all are likely to be waiting for the fourth rank, which never comes.
        std::this_thread::sleep_for(PLAIT_SANITIZED ? 2s : 500ms);
        if (self.rank == victim) std::raise(SIGKILL);
      });
      EXPECT_TRUE(fails(ErrorKind::peer_lost, named(victim), [&] {
        Communicator::from_token(self.runtime, token, self.rank, 4, {.transport = GetParam()});
      }));
    });
  }
}

/// A file for each key, so that processes share it.
class FolderStore final : public Store {
 public:
  explicit FolderStore(std::filesystem::path folder) : folder_(std::move(folder)) {}

  void set(const std::string& key, const std::string& value) override {
    const std::filesystem::path draft = folder_ / std::to_string(::getpid());
    std::ofstream(draft) << value;
    std::filesystem::create_directories((folder_ / key).parent_path());
    std::filesystem::rename(draft, folder_ / key);
    if (key.ends_with(fatal_key)) std::raise(SIGKILL);
  }

  std::optional<std::string> get(const std::string& key,
                                 std::chrono::milliseconds timeout) override {
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    while (!exists(folder_ / key)) {
      if (std::chrono::steady_clock::now() >= deadline) return std::nullopt;
      std::this_thread::sleep_for(2ms);
    }
    return read_file(folder_ / key, 1 << 20);
  }

  std::string fatal_key = "none";

 private:
  std::filesystem::path folder_;
};

TEST(DeathsInAHostsStore, AreNamedAtEachStepOfTheMeeting) {
  for (const auto& [victim, key] : {std::pair{0, "0/card/0"}, std::pair{2, "0/card/2"},
                                    std::pair{2, "0/seen/2"}, std::pair{0, "1/card/0"}}) {
    const auto folder = std::filesystem::temp_directory_path() / ("plait-test-" + random_hex(8));
    std::filesystem::create_directory(folder);
    run_job({.ranks = 5, .hosting = Hosting::processes, .killed_rank = victim}, [&](Rank& self) {
      FolderStore store(folder);
      if (self.rank == victim) store.fatal_key = key;
      self.meet();
      EXPECT_FAILS(peer_lost, named(victim),
                   Communicator::from_store(self.runtime, store, self.rank, self.size,
                                            {.connect_timeout = patience}));
    });
    std::filesystem::remove_all(folder);
  }
}

// Of six ranks, rank 0 has neither a ring link nor a control connection to rank 3.
TEST_P(Deaths, InMidCallAreNamedOnRanksWithNoLinkAndNoTimeout) {
  run({.ranks = 6, .options = {.timeout = forever, .algorithm = "ring"}, .killed_rank = 3},
      [](Rank& self) {
        std::vector<int> values(100'000);
        self.world.all_reduce(values, values);
        self.meet();
        const std::jthread killer([&] {
          std::this_thread::sleep_for(10ms);
          if (self.rank == 3) std::raise(SIGKILL);
        });
        EXPECT_FAILS(peer_lost, "lost rank 3", [&] {
          while (true) self.world.all_reduce(values, values);
        }());
      });
}

TEST_P(Deaths, BeforeANewGroupsFirstCallAreNamed) {
  run({.ranks = 3, .killed_rank = 2}, [](Rank& self) {
    Communicator group = *self.world.split(0);
    self.meet();
    if (self.rank == 2) std::raise(SIGKILL);
    EXPECT_FAILS(peer_lost, "rank 2", group.barrier());
  });
}

TEST_P(Deaths, IncludeAnExitWithWorkPending) {
  run({.ranks = 3}, [](Rank& self) {
    Stream stream(self.runtime);
    std::vector<int> values(100'000);
    self.world.barrier();
    self.meet();
    if (self.rank == 1) {
      self.world.all_reduce(values, values, Op::sum, stream);
      std::exit(0);
    }
    EXPECT_FAILS(peer_lost, "rank 1", wait_for_failure(self.world));
  });
}

/// Rank 1 dies, and the child that it has made with `fork` lives until the job is over.
void expect_death_despite_child(const std::string& transport, const std::function<long()>& fork) {
  std::array<int, 2> lifeline{};
  ASSERT_EQ(::pipe(lifeline.data()), 0);
  run_job({.ranks = 3,
           .hosting = Hosting::processes,
           .options = {.transport = transport},
           .killed_rank = 1},
          [&](Rank& self) {
            ::close(lifeline[1]);
            self.world.barrier();
            self.meet();
            if (self.rank == 1) {
              if (char byte = 0; fork() == 0)
                ::syscall(SYS_exit_group, ::syscall(SYS_read, lifeline[0], &byte, 1));
              std::raise(SIGKILL);
            }
            EXPECT_FAILS(peer_lost, "rank 1", self.world.barrier());
          });
  for (const int end : lifeline) ::close(end);
}

TEST_P(Deaths, AreNoticedWhileAForkedChildLivesOn) {
  expect_death_despite_child(GetParam(), ::fork);
}

// A bare clone runs no fork handlers. So the sockets stay open, like those of a large process that
// is slow to die.
TEST_P(Deaths, AreNoticedWhileTheSocketsAreStillOpen) {
  expect_death_despite_child(GetParam(), [] { return ::syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0); });
}

// Of six ranks, 0 and 3 are no neighbours on the control channel.
void leave_0_and_3(Rank& self) {
  self.world.barrier();
  if (self.rank % 3 != 0) self.leave();
  self.meet();
}

TEST_P(Deaths, AreNoticedAfterAllRanksBetweenHaveLeft) {
  run({.ranks = 6, .options = {.timeout = forever}, .killed_rank = 3}, [](Rank& self) {
    leave_0_and_3(self);
    if (self.rank == 3) {
      std::this_thread::sleep_for(PLAIT_SANITIZED ? 3s : 1s);
      std::raise(SIGKILL);
    }
    if (self.rank == 0) {
      EXPECT_FAILS(peer_lost, "lost rank 3", wait_for_failure(self.world));
    }
  });
}

TEST_P(Deaths, OfNobodyEndAReceiveFromAnyRankOnceAllHaveLeft) {
  run({.ranks = 4, .options = {.timeout = forever}}, [](Rank& self) {
    if (self.rank == 0) {
      EXPECT_FAILS(peer_lost, "left", wait_for_failure(self.world));
    }
  });
}

PROCESS_SUITE(LateRanks);

/// Only rank 0's timeout runs out, and the others hear its verdict.
void expect_timeout_naming(Rank& self, std::string_view words) {
  std::vector<int> values(60'000);
  EXPECT_TRUE(fails(ErrorKind::timeout, words, [&] {
    self.world.all_reduce(values, values, Op::sum, self.rank == 0 ? 500ms : patience);
  }));
}

TEST_P(LateRanks, ThatNeverCallAreNamedWithTheirLastCall) {
  run({.ranks = 6, .options = {.algorithm = "ring"}}, [](Rank& self) {
    check(self, {.count = 7});
    self.meet();
    if (self.rank != 3)
      expect_timeout_naming(self,
                            "rank 3 has not made this call, and its last call was all_reduce");
    self.meet();
  });
}

TEST_P(LateRanks, ThatAreStoppedAreNamedWithTheirLastCall) {
  run({.ranks = 6, .options = {.algorithm = "ring"}}, [](Rank& self) {
    const std::vector<int> processes = gather(self.world, ::getpid());
    self.meet();
    if (self.rank == 0) stop(processes[3]);
    if (self.rank != 3) {
      expect_timeout_naming(self,
                            "rank 3 is stopped or cut off, and its last known call was all_gather");
    }
    if (self.rank == 0) ::kill(processes[3], SIGCONT);
    self.meet();
  });
}

TEST_P(LateRanks, ThatAreStoppedAreNamedAlongAChainOfReceives) {
  run({.ranks = 3}, [](Rank& self) {
    const std::vector<int> processes = gather(self.world, ::getpid());
    self.meet();
    if (self.rank == 0) stop(processes[2]);
    std::vector<int> value(1);
    if (self.rank != 2) {
      EXPECT_FAILS(
          timeout, "rank 2 is stopped",
          self.world.receive(value, self.rank + 1, 0, nullptr, self.rank == 0 ? 50ms : patience));
    }
    if (self.rank == 0) ::kill(processes[2], SIGCONT);
    self.meet();
  });
}

TEST_P(LateRanks, ThatNeverSendAreNamedAtTheEndOfAChainOfReceives) {
  run({.ranks = 4}, [](Rank& self) {
    self.meet();
    std::vector<int> value(1);
    if (self.rank != 3) {
      EXPECT_FAILS(
          timeout, "the wait ends at rank 3",
          self.world.receive(value, self.rank + 1, 0, nullptr, self.rank == 0 ? 1s : patience));
    }
    self.meet();
  });
}

TEST_P(LateRanks, ThatWaitInACircleAreShownAsADeadlock) {
  run({.ranks = 3}, [](Rank& self) {
    self.meet();
    std::vector<int> value(1);
    EXPECT_FAILS(timeout, "deadlock, since rank 1 waits for rank 2, which waits for rank 1",
                 self.world.receive(value, self.rank == 1 ? 2 : 1, 0, nullptr,
                                    self.rank == 0 ? 1s : patience));
    self.meet();
  });
}

TEST_P(LateRanks, ThatHaveOnlyQueuedTheCallAreNamed) {
  run({.ranks = 4, .options = {.algorithm = "ring"}}, [](Rank& self) {
    std::vector<int> values(60'000);
    std::array<int, 1> nothing{};
    Stream stream(self.runtime);
    if (self.rank == 2) {
      self.world.receive(nothing, any_rank, 99, nullptr, stream);
      self.world.all_reduce(values, values, Op::sum, stream);
    }
    self.meet();
    if (self.rank != 2) expect_timeout_naming(self, "rank 2 has not made this call");
    self.meet();
  });
}

TEST_P(LateRanks, ThatComeDuringTheRollCallDoNotSaveTheCall) {
  run({}, [](Rank& self) {
    self.world.barrier();
    self.meet();
    if (self.rank == 1) std::this_thread::sleep_for(350ms);
    try {
      self.world.barrier(self.rank == 0 ? 200ms : patience);
      if (self.rank == 0) std::this_thread::sleep_for(500ms);
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::timeout);
      self.meet();
      return;
    }
    // On a busy machine rank 0 may have been the later one, and then nothing has timed out.
    if (self.rank == 0) {
      EXPECT_THAT(self.world.recent_calls_json(), HasSubstr(R"("error":null)"));
    }
    self.meet();
  });
}

PROCESS_SUITE(Mismatches);

TEST_P(Mismatches, AreFoundBehindALongQueue) {
  run({}, [](Rank& self) {
    Stream stream(self.runtime);
    std::array<int, 1> value{};
    EXPECT_FAILS(mismatch, "root 1", [&] {
      self.world.broadcast(value, 1 - self.rank, stream);
      for (int i = 0; i < 100; ++i) self.world.barrier(stream);
      stream.synchronize();
    }());
    self.meet();
  });
}

TEST_P(Mismatches, IncludeASplitAgainstAGatherOfTheSameSize) {
  run({}, [](Rank& self) {
    const std::array<std::uint8_t, 8> own{};
    std::array<std::uint8_t, 16> all{};
    EXPECT_FAILS(
        mismatch, "rank 0 called split #1",
        self.rank == 0 ? void(self.world.split(1, 2)) : void(self.world.all_gather(own, all)));
    EXPECT_THAT(all, testing::Each(0));
    self.meet();
  });
}

TEST_P(Mismatches, ThatSurfaceLaterShowTheCallThatDiffered) {
  run({}, [](Rank& self) {
    std::array<int, 1> value{};
    EXPECT_FAILS(mismatch, "(1 int32, root 0), but rank 1 called broadcast #1 (1 int32, root 1)",
                 [&] {
                   self.world.broadcast(value, self.rank);
                   self.world.barrier();
                 }());
    self.meet();
  });
}

TEST_P(Mismatches, ShowBothSidesOnEveryRank) {
  struct Pair {
    Case usual;
    Case odd;
    std::array<const char*, 2> words;
  };
  const Case sum{.count = 8};
  for (const Pair& pair : {
           Pair{sum, {Collective::all_gather, 8}, {"all_reduce", "all_gather"}},
           Pair{sum, {.count = 0}, {"8 int32", "0 int32"}},
           Pair{{.count = 300'000}, sum, {"300000 int32", "8 int32"}},
           Pair{sum, {.count = 8, .type = DataType::fp32}, {"int32", "fp32"}},
           Pair{sum, {.count = 8, .op = Op::max}, {"sum", "max"}},
           Pair{{Collective::reduce, 8},
                {.collective = Collective::reduce, .count = 8, .root = 3},
                {"root 0", "root 3"}},
           Pair{{Collective::all_to_all_v, 8}, {Collective::all_to_all_v, 9}, {"rank 3", "counts"}},
       }) {
    run({.ranks = 4}, [&](Rank& self) {
      try {
        check(self, self.rank == 3 ? pair.odd : pair.usual);
        wait_for_failure(self.world);
      } catch (const Error& error) {
        EXPECT_EQ(error.kind(), ErrorKind::mismatch) << error.what();
        const std::string text = error.what();
        for (const char* words : pair.words)
          EXPECT_THAT(text.substr(0, text.find("[last calls")), HasSubstr(words));
      }
      self.meet();
    });
  }
}

TEST_P(Mismatches, ReachARankThatHadFinishedOnItsNextCall) {
  run({}, [](Rank& self) {
    std::vector values(4 + self.rank, self.rank);
    self.world.barrier();
    if (self.rank == 0) self.world.broadcast(values, 0);
    self.meet();
    if (self.rank == 1) {
      EXPECT_FAILS(mismatch, "5 int32", self.world.broadcast(values, 0));
    }
    EXPECT_THAT(values, testing::Each(self.rank));
    EXPECT_FAILS(mismatch, "5 int32", self.world.barrier());
    self.meet();
  });
}

PROCESS_SUITE(Aborts);

TEST_P(Aborts, UnblockEveryWaiterAndLeaveTheBuffersAlone) {
  run({.ranks = 3, .options = {.timeout = forever}}, [](Rank& self) {
    const SharedMemory memory = self.runtime.allocate(1 << 20);
    const std::span values = memory.as<int>();
    self.meet();
    run_threads(3, [&](int thread) {
      if (thread == 0) {
        EXPECT_FAILS(aborted, "rank 2 aborted", [&] {
          while (true) self.world.all_reduce(values, values);
        }());
        std::ranges::fill(values, 7);
      } else if (thread == 1) {
        EXPECT_FAILS(aborted, "rank 2 aborted", wait_for_failure(self.world));
      } else if (self.rank == 2) {
        std::this_thread::sleep_for(30ms);
        self.world.abort();
      }
    });
    self.meet();
    EXPECT_EQ(std::ranges::count(values, 7), values.size());
  });
}

TEST_P(Aborts, ArriveAfterAllRanksBetweenHaveLeft) {
  run({.ranks = 6, .options = {.timeout = forever}}, [](Rank& self) {
    leave_0_and_3(self);
    if (self.rank == 3) self.world.abort();
    if (self.rank == 0) {
      EXPECT_FAILS(aborted, "rank 3 aborted", wait_for_failure(self.world));
    }
    self.meet();
  });
}

TEST_P(Aborts, EndAShrinkThatWaitsForARank) {
  run({}, [](Rank& self) {
    if (self.rank == 0) {
      const std::jthread aborter([&](const std::stop_token& done) {
        for (; !done.stop_requested(); std::this_thread::sleep_for(20ms)) self.world.abort();
      });
      EXPECT_FAILS(aborted, "its shrink", self.world.shrink(forever));
    }
    self.meet();
  });
}

TEST(Interrupts, EndABlockingCallAWaitForAnEventAndAStartUp) {
  const auto interrupted = [] { return Runtime({.is_interrupted = [] { return true; }}); };
  EXPECT_FAILS(aborted, "interrupted", [runtime = interrupted()] {
    return Communicator::from_token(runtime, runtime.create_root_token(), 0, 2);
  }());
  for (const bool queued : {false, true}) {
    static std::atomic<bool> ctrl_c;
    ctrl_c = false;
    run_job(
        {.make_runtime = [] { return Runtime({.is_interrupted = [] { return ctrl_c.load(); }}); }},
        [&](Rank& self) {
          self.meet();
          ctrl_c = true;
          Stream stream(self.runtime);
          if (self.rank == 0) {
            EXPECT_FAILS(aborted, "barrier #1 on group \"world\" was interrupted on rank 0",
                         self.world.barrier(queued ? CallOptions(stream) : CallOptions()).wait());
          }
          self.meet();
        });
  }
}

TEST(CallRecord, GoesIntoTheErrorAndKeepsTheLast64AsJson) {
  run_job({.hosting = Hosting::processes}, [](Rank& self) {
    for (std::size_t count = 100; count < 170; ++count) check(self, {.count = count});
    EXPECT_THAT(self.world.recent_calls_json(), HasSubstr(R"("size":2,"error":null)"));
    self.meet();
    if (self.rank == 0) self.world.abort();
    EXPECT_FAILS(aborted, "169 int32", wait_for_failure(self.world));
    const std::string json = self.world.recent_calls_json();
    EXPECT_THAT(json, HasSubstr(R"("error":"rank 0 aborted)"));
    EXPECT_THAT(json, HasSubstr(R"("all_reduce","count":106,"type":"int32","op":"sum"})"));
    EXPECT_THAT(json, testing::Not(HasSubstr(R"("count":105)")));
  });
}

/// Checks calls of several sizes, while ranks take turns to reset their connections.
void check_through_resets(Rank& self) {
  int resets = 0;
  for (int round = 0; round < 2 * self.size; ++round) {
    const std::jthread breaker([&] {
      std::this_thread::sleep_for(round * 500us);
      if (round % self.size == self.rank) resets += reset_own_connections();
    });
    for (const std::size_t count : {3, 50'000, 1000})
      check(self, {.count = count, .in_place = round % 2 == 0});
  }
  EXPECT_GT(resets, 0);
  self.world.barrier();
}

TEST(BrokenConnections, AreMendedWithRetry) {
  run_job(
      {.ranks = 3, .hosting = Hosting::processes, .options = {.transport = "tcp", .retry = "L0:1"}},
      check_through_resets);
}

TEST(BrokenConnections, AreAnErrorOnALevelWithoutRetry) {
  for (const char* retry : {"", "L1:1"}) {
    run_job({.hosting = Hosting::processes, .options = {.transport = "tcp", .retry = retry}},
            [](Rank& self) {
              self.world.barrier();
              self.meet();
              if (self.rank == 0) reset_own_connections();
              self.meet();
              EXPECT_FAILS(peer_lost, "broke", self.world.barrier());
              self.meet();
            });
  }
}

TEST(BrokenConnections, WithRetryDoNotHideADeath) {
  run_job({.ranks = 3,
           .hosting = Hosting::processes,
           .options = {.transport = "tcp", .retry = "L0:1"},
           .killed_rank = 0},
          [](Rank& self) {
            self.world.barrier();
            self.meet();
            if (self.rank == 0) std::raise(SIGKILL);
            EXPECT_FAILS(peer_lost, "rank 0", self.world.barrier());
          });
}

/// Ranks 0 and 1 are on one host, and the others on a second.
class AcrossHosts : public testing::Test {
 protected:
  void SetUp() override {
    if (const std::string why = TwoHosts::why_impossible(); !why.empty()) GTEST_SKIP() << why;
    hosts_.emplace();
  }

  void run(TestJob job, const RankBody& body) {
    job.hosting = Hosting::processes;
    job.make_runtime = [this] {
      hosts_->enter(std::stoi(variable("PLAIT_RANK").value()) / 2);
      ::setenv("PLAIT_ROOT", TwoHosts::address(0).c_str(), 1);
      return Runtime();
    };
    run_job(job, body);
  }

  void pull_cable() { hosts_->run(1, {"ip", "link", "set", "cable", "down"}); }

 private:
  std::optional<TwoHosts> hosts_;
};

TEST_F(AcrossHosts, HeartbeatsNameAHostThatIsCutOffAndEachSideCanShrink) {
  run({.ranks = 3, .options = {.timeout = forever, .heartbeat_timeout = 2s}}, [&](Rank& self) {
    self.world.barrier();
    self.meet();
    if (self.rank == 2) pull_cable();
    self.meet();
    EXPECT_FAILS(peer_lost, self.rank == 2 ? "silent" : "lost rank 2: it has been silent for 2 s",
                 self.world.barrier());
    Communicator side = self.world.shrink();
    EXPECT_EQ(gather(side, self.rank), (self.rank == 2 ? std::vector{2} : std::vector{0, 1}));
  });
}

TEST_F(AcrossHosts, RetryMendsLinksAndControlConnections) {
  run({.ranks = 4, .options = {.retry = "L1:1"}}, check_through_resets);
}

TEST_F(AcrossHosts, TheSurvivorsOfRank0Shrink) {
  for (const char* retry : {"", "L1:1"}) {
    run({.ranks = 4, .options = {.retry = retry}, .killed_rank = 0}, [](Rank& self) {
      self.world.barrier();
      self.meet();
      if (self.rank == 0) std::raise(SIGKILL);
      EXPECT_FAILS(peer_lost, "rank 0", self.world.barrier());
      Communicator survivors = self.world.shrink();
      EXPECT_THAT(gather(survivors, self.rank), ElementsAre(1, 2, 3));
    });
  }
}

PROCESS_SUITE(Shrink);

TEST_P(Shrink, OutlivesRank0AndThenSeveralMore) {
  run({.ranks = 6, .killed_rank = 0}, [](Rank& self) {
    self.meet();
    if (self.rank == 0) std::raise(SIGKILL);
    EXPECT_FAILS(peer_lost, "rank 0", self.world.barrier());
    Communicator five = self.world.shrink();
    try {
      EXPECT_THAT(gather(five, self.rank), ElementsAre(1, 2, 3, 4, 5));
      five.barrier();
    } catch (const Error& error) {
      // Those that are done may have exited already, or begun to shrink.
      EXPECT_THAT(error.kind(), testing::AnyOf(ErrorKind::peer_lost, ErrorKind::aborted))
          << error.what();
    }
    if (self.rank == 1 || self.rank == 4) ::_exit(HasFailure() ? 1 : 0);
    Communicator three = five.shrink();
    EXPECT_THAT(gather(three, self.rank), ElementsAre(2, 3, 5));
  });
}

TEST_P(Shrink, LeavesOutAStoppedRankWhichLearnsSoWhenItResumes) {
  const int victim = GetParam() == "shm" ? 0 : 2;
  run({.ranks = 3}, [&](Rank& self) {
    const std::vector<int> processes = gather(self.world, ::getpid());
    self.meet();
    if (self.rank == 1) stop(processes[victim]);
    if (self.rank != victim) {
      EXPECT_FAILS(timeout, named(victim), self.world.barrier(self.rank == 1 ? 50ms : patience));
      Communicator survivors = self.world.shrink();
      EXPECT_THAT(gather(survivors, self.rank), testing::Not(testing::Contains(victim)));
      EXPECT_EQ(survivors.size(), 2);
    }
    if (self.rank == 1) ::kill(processes[victim], SIGCONT);
    self.meet();
    if (self.rank == victim) {
      EXPECT_FAILS(aborted, "already gone on", self.world.shrink());
    }
    self.meet();
  });
}

TEST_P(Shrink, LeavesOutARankThatNeverCallsIt) {
  const int absent = GetParam() == "shm" ? 2 : 1;
  run({.ranks = 3}, [&](Rank& self) {
    self.meet();
    if (self.rank != absent) {
      Communicator others = self.world.shrink(PLAIT_SANITIZED ? 3s : 1s);
      EXPECT_THAT(gather(others, self.rank), ElementsAre(0, 3 - absent));
    }
    self.meet();
  });
}

PROCESS_SUITE(KeepAveraging);

TEST_P(KeepAveraging, GoesOnWithoutARankAndTakesItBack) {
  for (const auto& [victim, mean] : {std::pair{"0", "2.5"}, std::pair{"2", "1.5"}}) {
    const ProcessResult result =
        Process(plait_command({"launch", "--ranks", "3", "--",
                               variable("PLAIT_KEEP_AVERAGING").value(), victim}),
                {.variables = {"PLAIT_TRANSPORT=" + GetParam()}})
            .finish();
    EXPECT_EQ(result.exit_code, 0) << result.errors;
    EXPECT_THAT(result.output, HasSubstr(std::string("2 ranks average ") + mean));
    EXPECT_THAT(result.output, HasSubstr("done: 3 ranks average 2\n"));
  }
}

}  // namespace
}  // namespace plait
