// Calls that cannot end: ranks that are late or that disagree, aborts, and what the errors say.

#include "tests/system/faults.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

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

}  // namespace
}  // namespace plait
