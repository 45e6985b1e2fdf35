// How ranks carry on: retry, shrink and rejoining.

#include "platform/os/variables.hpp"
#include "tests/support/process.hpp"
#include "tests/system/faults.hpp"
#include "tests/system/hosts.hpp"
#include "tests/system/own_sockets.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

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
      ::setenv("PLAIT_ROOT", (TwoHosts::address(0) + ":4000").c_str(), 1);
      return Runtime();
    };
    run_job(job, body);
  }

  void pull_cable() { hosts_->run(1, {"ip", "link", "set", "cable", "down"}); }
  void plug_cable() { hosts_->run(1, {"ip", "link", "set", "cable", "up"}); }

  void cut_apart(Rank& self) {
    self.world.barrier();
    self.meet();
    if (self.rank == 0) pull_cable();
    self.meet();
  }

 private:
  std::optional<TwoHosts> hosts_;
};

TEST_F(AcrossHosts, HeartbeatsNameAHostThatIsCutOffWhichGoesOnOnlyIfItAsks) {
  run({.ranks = 3, .options = {.timeout = forever, .heartbeat_timeout = 2s}}, [&](Rank& self) {
    cut_apart(self);
    EXPECT_FAILS(peer_lost, self.rank == 2 ? "silent" : "lost rank 2: it has been silent for 2 s",
                 self.world.barrier());
    if (self.rank == 2) {
      EXPECT_FAILS(aborted, "ranks 0-1 may be alive", self.world.shrink());
    }
    Communicator side =
        self.rank == 2 ? self.world.shrink({}, Minority::allowed) : self.world.shrink();
    EXPECT_EQ(gather(side, self.rank), (self.rank == 2 ? std::vector{2} : std::vector{0, 1}));
  });
}

TEST_F(AcrossHosts, OfTwoHalvesOneGoesOnAndTheOtherNotEvenAfterThatHasEnded) {
  run({.ranks = 4}, [&](Rank& self) {
    cut_apart(self);
    if (self.rank < 2) {
      Communicator half = self.world.shrink();
      EXPECT_THAT(gather(half, self.rank), ElementsAre(0, 1));
      self.leave();
      self.runtime = Runtime();
    } else {
      EXPECT_FAILS(aborted, "cannot shrink to ranks 2-3", self.world.shrink());
    }
    self.meet();
    if (self.rank == 0) plug_cable();
    self.meet();
    if (self.rank >= 2) {
      EXPECT_FAILS(aborted, "cannot shrink", self.world.shrink());
    }
    self.meet();
  });
}

TEST_F(AcrossHosts, NorDoesAHalfThatFirstCallsAfterTheOtherHasEnded) {
  run({.ranks = 4}, [&](Rank& self) {
    cut_apart(self);
    if (self.rank < 2) {
      self.world.shrink(100ms).barrier();
    }
    self.meet();
    reset_own_connections();  // As the kernel does in the end, with the news still unsent.
    if (self.rank < 2) {
      self.leave();
      self.runtime = Runtime();
    }
    self.meet();
    if (self.rank == 0) plug_cable();
    self.meet();
    if (self.rank >= 2) {
      EXPECT_FAILS(aborted, "cannot shrink to ranks 2-3", self.world.shrink());
    }
    self.meet();
  });
}

TEST_F(AcrossHosts, ARankOutlivesAllOthersThatWereStoppedAndThenKilled) {
  run({.ranks = 3, .options = {.timeout = forever}, .killed_rank = 0}, [&](Rank& self) {
    const std::vector<int> processes = gather(self.world, ::getpid());
    self.meet();
    if (self.rank == 1) return self.leave();
    if (self.rank == 0) ::pause();
    stop(processes[0]);
    std::this_thread::sleep_for(4s);
    ::kill(processes[0], SIGKILL);
    EXPECT_EQ(self.world.shrink().size(), 1);
  });
}

// The news of the shrink never reaches rank 2, whose connections are gone by then.
TEST_F(AcrossHosts, ARankThatComesAfterTheOldGroupIsDestroyedDoesNotGoOn) {
  run({.ranks = 3}, [&](Rank& self) {
    cut_apart(self);
    if (self.rank == 2) reset_own_connections();
    if (self.rank < 2) self.world = self.world.shrink();
    self.meet();
    if (self.rank == 0) plug_cable();
    self.meet();
    if (self.rank == 2) {
      EXPECT_FAILS(aborted, "already gone on", self.world.shrink());
    }
    self.meet();
  });
}

TEST_F(AcrossHosts, NorDoesOneThatWasStoppedUntilTheOthersHadEnded) {
  run({.ranks = 3, .options = {.timeout = forever, .heartbeat_timeout = 1s}}, [&](Rank& self) {
    const std::vector<int> processes = gather(self.world, ::getpid());
    self.meet();
    if (self.rank == 0) stop(processes[2]);
    if (self.rank < 2) {
      EXPECT_FAILS(peer_lost, "silent", self.world.barrier());
      self.world.shrink().barrier();
      self.leave();
      self.runtime = Runtime();
    }
    if (self.rank == 0) ::kill(processes[2], SIGCONT);
    self.meet();
    if (self.rank == 2) {
      EXPECT_FAILS(aborted, "already gone on", self.world.shrink());
    }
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

TEST_P(Shrink, CountsNoRankThatIsDead) {
  run({.ranks = 2, .killed_rank = 0}, [](Rank& self) {
    self.meet();
    if (self.rank == 0) std::raise(SIGKILL);
    EXPECT_FAILS(peer_lost, "rank 0", self.world.barrier());
    EXPECT_EQ(self.world.shrink().size(), 1);
  });
}

TEST_P(Shrink, RefusesAMinorityWhichMayTryAgainWithTheRest) {
  run({.ranks = 3}, [](Rank& self) {
    if (self.rank == 0) {
      EXPECT_FAILS(aborted, "ranks 1-2 may be alive", self.world.shrink(100ms));
    }
    self.meet();
    EXPECT_EQ(self.world.shrink().size(), 3);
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
