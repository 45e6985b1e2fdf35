// What the other ranks get when a process dies.

#include <sys/syscall.h>

#include <filesystem>

#include "platform/os/random.hpp"
#include "tests/system/faults.hpp"
#include "tests/system/folder_store.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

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

TEST_P(Deaths, IncludeAnExitThatDestroysACommunicatorUnderItsCallers) {
  for (const bool collective : {true, false}) {
    run({}, [&](Rank& self) {
      Communicator group = *self.world.split(0);
      if (self.rank == 0) {
        EXPECT_THAT([&] { wait_for_failure(group); },
                    testing::ThrowsMessage<Error>(HasSubstr("rank 1")));
        return;
      }
      static std::jthread caller;  // Joined after the communicator has gone.
      static Communicator doomed = std::move(group);
      caller = std::jthread([=] {
        if (!fails(ErrorKind::aborted, "destroyed group",
                   [=] { collective ? void(doomed.barrier()) : wait_for_failure(doomed); })) {
          ::_exit(1);
        }
      });
      std::this_thread::sleep_for(PLAIT_SANITIZED ? 1s : 300ms);
      std::exit(0);
    });
  }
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

}  // namespace
}  // namespace plait
