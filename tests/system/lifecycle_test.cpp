// How a communicator begins, what it refuses, and how it ends.

#include <gmock/gmock.h>

#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <map>
#include <mutex>
#include <thread>

#include "tests/system/faults.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

class MapStore final : public Store {
 public:
  void set(const std::string& key, const std::string& value) override {
    const std::scoped_lock lock(mutex_);
    EXPECT_THAT(key, testing::StartsWith("plait/"));
    EXPECT_TRUE(values_.emplace(key, value).second) << key << " is set twice";
    changed_.notify_all();
  }

  std::optional<std::string> get(const std::string& key,
                                 std::chrono::milliseconds timeout) override {
    std::unique_lock lock(mutex_);
    if (!changed_.wait_for(lock, timeout, [&] { return values_.contains(key); })) return {};
    return values_[key];
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::string> values_;
};

/// Sets an environment variable while it lives. No other thread may be running.
class Variable {
 public:
  Variable(const char* name, const char* value) : name_(name) { ::setenv(name, value, 1); }
  ~Variable() { ::unsetenv(name_); }

 private:
  const char* name_;
};

/// Gathers one number from each rank.

int start_alone(const CommunicatorOptions& options = {}) {
  return Communicator::from_environment(Runtime(), options).size();
}

TEST(Startup, WithNoLauncherTheJobIsOneRank) { EXPECT_EQ(start_alone(), 1); }

TEST(Startup, RefusesHalfALaunchersVariables) {
  const Variable rank("PLAIT_RANK", "1");
  EXPECT_FAILS(invalid_argument, "PLAIT_SIZE", start_alone());
}

TEST(Startup, RefusesABadTokenOrSeat) {
  const Runtime runtime;
  const std::string token = runtime.create_root_token();
  EXPECT_FAILS(invalid_argument, "root token", Communicator::from_token(runtime, "x", 0, 1));
  EXPECT_FAILS(invalid_argument, "rank 2 of 2", Communicator::from_token(runtime, token, 2, 2));
  EXPECT_FAILS(invalid_argument, "rank 0 of 0", Communicator::from_token(runtime, token, 0, 0));
  EXPECT_FAILS(invalid_argument, "device_threads", Runtime({.device_threads = -1}));
}

TEST(Startup, AStoreServesOneCommunicatorAfterAnother) {
  MapStore store;
  run_threads(3, [&](int rank) {
    const Runtime runtime;
    for (const char* name : {"world", "world", "other", "world"}) {
      auto group = Communicator::from_store(runtime, store, rank, 3, {.name = name});
      EXPECT_THAT(gather(group, rank), ElementsAre(0, 1, 2));
    }
  });
}

TEST(Startup, NamesTheRankThatDidNotCome) {
  const Runtime runtime;
  const CommunicatorOptions brief{.connect_timeout = 50ms};
  MapStore store;
  EXPECT_FAILS(timeout, "rank 1", Communicator::from_store(runtime, store, 0, 2, brief));
  EXPECT_FAILS(timeout, "rank 0",
               Communicator::from_token(runtime, runtime.create_root_token(), 1, 2, brief));
}

TEST(Startup, AStoreServesASecondTryAfterATimeout) {
  const Runtime runtime;
  for (const int early : {0, 1}) {
    MapStore store;
    EXPECT_FAILS(timeout, "did not come",
                 Communicator::from_store(runtime, store, early, 3, {.connect_timeout = 20ms}));
    run_threads(3, [&](int rank) {
      auto group = Communicator::from_store(runtime, store, rank, 3, {.connect_timeout = patience});
      EXPECT_THAT(gather(group, rank), ElementsAre(0, 1, 2));
    });
  }
}

TEST(Startup, RanksWithDifferentSettingsAllHearWhich) {
  const Runtime runtime;
  const std::string token = runtime.create_root_token();
  run_threads(3, [&](int rank) {
    const CommunicatorOptions options{.buffer_mib = rank == 2 ? 2 : 1};
    EXPECT_FAILS(mismatch, "BUFFSIZE=2",
                 Communicator::from_token(runtime, token, rank, 3, options));
  });
}

TEST(Settings, BadOptionsAreQuoted) {
  EXPECT_FAILS(invalid_argument, "spiral", start_alone({.algorithm = "spiral"}));
  EXPECT_FAILS(invalid_argument, "pigeon", start_alone({.transport = "pigeon"}));
  EXPECT_FAILS(invalid_argument, "buffer_mib is 0", start_alone({.buffer_mib = 0}));
  EXPECT_FAILS(invalid_argument, "timeout", start_alone({.timeout = 0ms}));
  EXPECT_FAILS(invalid_argument, "connect_timeout", start_alone({.connect_timeout = -1ms}));
}

TEST(Settings, BadVariablesAreNamed) {
  for (const char* name :
       {"PLAIT_ALGO", "HCCL_ALGO", "PLAIT_TRANSPORT", "HCCL_BUFFSIZE", "PLAIT_EXEC_TIMEOUT",
        "HCCL_CONNECT_TIMEOUT", "PLAIT_RDMA_TC", "HCCL_RDMA_SL"}) {
    const Variable variable(name, "-1x");
    EXPECT_FAILS(invalid_argument, name, start_alone());
  }
}

TEST(Settings, HcclsNamesForRdmaTakeOnlyHcclsValues) {
  const Variable level("HCCL_RDMA_SL", "8");
  const Variable traffic_class("HCCL_RDMA_TC", "106");
  EXPECT_FAILS(invalid_argument, "multiple of 4", start_alone({.rdma_service_level = 15}));
  EXPECT_FAILS(invalid_argument, "HCCL_RDMA_SL", start_alone({.rdma_traffic_class = 106}));
  const Variable own_level("PLAIT_RDMA_SL", "15");
  const Variable own_class("PLAIT_RDMA_TC", "106");
  start_alone();
  EXPECT_FAILS(invalid_argument, "rdma_service_level is 16",
               start_alone({.rdma_service_level = 16}));
}

TEST(Settings, AnOptionBeatsPlaitsVariableWhichBeatsHccls) {
  const auto expect_algorithm = [](const CommunicatorOptions& options, const char* name) {
    run_job({.options = options}, [&](Rank& self) {
      check(self, {.count = 8});
      EXPECT_THAT(self.world.last_algorithm(), HasSubstr(name));
    });
  };
  const Variable hccl("HCCL_ALGO", "level0:ring");
  expect_algorithm({}, "ring");
  const Variable plait("PLAIT_ALGO", "mesh_two_shot");
  expect_algorithm({}, "mesh_two_shot");
  expect_algorithm({.algorithm = "mesh_one_shot"}, "mesh_one_shot");
}

HOSTED_SUITE(Groups);

TEST_P(Groups, SplitByColorAndKeyAndOutliveTheirParent) {
  run(6, [](Rank& self) {
    std::optional group = self.world.split(self.rank == 5 ? -1 : self.rank % 2, -(self.rank / 3));
    check(self, {.count = 5});
    self.leave();
    ASSERT_EQ(group.has_value(), self.rank != 5);
    if (!group) return;
    EXPECT_EQ(gather(*group, self.rank),
              (self.rank % 2 == 0 ? std::vector{4, 0, 2} : std::vector{3, 1}));
    Communicator alone = *group->split(self.rank);
    EXPECT_THAT(gather(alone, self.rank), ElementsAre(self.rank));
  });
}

TEST_P(Groups, AreMadeByTheirMembersAloneAndKeepTheTopology) {
  run(6, {.topology = "3x2"}, [](Rank& self) {
    const std::vector members{4, 0, 5, 2, 1};
    if (self.rank == 3) return;
    Communicator group = self.world.subgroup(members, 7, {.algorithm = "level0:ring;level1:NB"});
    self.leave();
    EXPECT_EQ(gather(group, self.rank), members);
    EXPECT_THAT(group.last_algorithm(), HasSubstr("NB"));
  });
}

TEST_P(Groups, LetARootLeaveAsSoonAsItsCallReturns) {
  for (const bool shared : {false, true}) {
    for (const std::size_t count : {1, 20'000}) {
      run(3, [&](Rank& self) {
        if (self.rank == 2) std::this_thread::sleep_for(20ms);
        check(self, {.collective = Collective::scatter, .count = count, .shared_input = shared});
      });
    }
  }
}

TEST_P(Groups, StayUsableAfterOneRankPassedBadArguments) {
  run(2, [](Rank& self) {
    if (self.rank == 0) {
      Communicator& world = self.world;
      std::vector<float> storage(16);
      const auto at = [&](int first, std::size_t count) {
        return Buffer(&storage[first], count, DataType::fp32);
      };
      const Buffer in = at(0, 4);
      const Buffer out = at(8, 4);
      const Counts twos{2, 2};
      const auto refused = [](const char* words, const std::function<void()>& call) {
        EXPECT_TRUE(fails(ErrorKind::invalid_argument, words, call)) << "expected: " << words;
      };
      refused("null", [&] { world.all_reduce({nullptr, 4, DataType::fp32}, out); });
      refused("root is 2", [&] { world.broadcast(in, 2); });
      refused("root is -1", [&] { world.reduce(in, out, Op::sum, -1); });
      refused("takes integers", [&] { world.all_reduce(in, out, Op::bit_xor); });
      refused("overlap", [&] { world.all_reduce(in, at(1, 4)); });
      refused("overlap", [&] { world.all_gather(at(2, 2), in); });
      refused("overlap", [&] { world.reduce_scatter(in, at(1, 2)); });
      refused("elements", [&] { world.all_reduce(in, at(8, 3)); });
      refused("int32", [&] { world.all_reduce(in, {out.data, 4, DataType::int32}); });
      refused("needs 2 x 4", [&] { world.gather(in, out, 0); });
      refused("do not divide", [&] { world.all_to_all(at(0, 3), at(8, 3)); });
      refused("1 counts", [&] { world.all_gather_v(at(0, 2), out, {Counts{2}}); });
      refused("has only 4", [&] { world.all_gather_v(at(0, 2), out, {twos, Counts{0, 3}}); });
      refused("overlap", [&] { world.all_to_all_v(in, {twos}, out, {twos, Counts{0, 1}}); });
      refused("need 4 counts", [&] { world.all_to_all_vc(in, out, twos); });
      refused("destination", [&] { world.send(in, any_rank); });
      refused("source", [&] { world.receive(out, 2); });
      refused("tag", [&] { world.send(in, 1, -1); });
      refused("overlaps", [&] {
        world.batch_send_receive(std::array{Send{in, 1}}, std::array{Receive{at(3, 4), 1}});
      });
      refused("timeout", [&] { world.barrier(0ms); });
      Stream foreign{Runtime()};
      refused("another runtime", [&] { world.barrier(foreign); });
    }
    check(self, {.count = 100});
  });
}

HOSTED_SUITE(Failures);

/// Expects a call that waits for a message which nobody sends to end with this error.
void expect_to_hear(Rank& self, ErrorKind kind, std::string_view words) {
  std::array<int, 1> nothing{};
  EXPECT_TRUE(fails(kind, words, [&] { self.world.receive(nothing, any_rank, 99); }));
}

TEST_P(Failures, ACallBehindOneWithNoTimeoutKeepsItsOwn) {
  run(2, [](Rank& self) {
    if (self.rank == 0) {
      Stream stream(self.runtime);
      const Event endless = self.world.barrier({stream, forever});
      EXPECT_FAILS(timeout, "barrier #2", self.world.barrier(50ms));
      EXPECT_FAILS(timeout, "barrier #2", endless.wait());
    }
    self.meet();
  });
}

TEST_P(Failures, TheLongestDurationsMeanForever) {
  run(2, [](Rank& self) {
    EXPECT_NO_THROW(self.world.barrier(std::chrono::hours::max()));
    EXPECT_NO_THROW(self.world.barrier(std::chrono::duration<double>(1e300)));
  });
}

TEST_P(Failures, ATimeoutNamesTheAbsentRankAndReachesIt) {
  run(2, [](Rank& self) {
    if (self.rank == 0) {
      EXPECT_FAILS(timeout, "rank 1 has not made this call", self.world.barrier(150ms));
    }
    expect_to_hear(self, ErrorKind::timeout, "barrier");
    self.meet();
  });
}

TEST_P(Failures, TheCommunicatorsTimeoutEndsAQueuedReceive) {
  run(2, {.timeout = 50ms}, [](Rank& self) {
    Stream stream(self.runtime);
    std::array<int, 1> value{};
    if (self.rank == 0) {
      EXPECT_FAILS(timeout, "tag 3", self.world.receive(value, 1, 3, nullptr, stream).wait());
    }
    self.meet();
  });
}

TEST_P(Failures, ACallWithoutEndOutlastsTheCommunicatorsTimeout) {
  run(2, {.timeout = 20ms, .connect_timeout = forever}, [](Rank& self) {
    if (self.rank == 1) std::this_thread::sleep_for(150ms);
    self.world.barrier(forever);
  });
}

TEST_P(Failures, AnAbortFromAnotherThreadEndsPendingAndLaterCallsEverywhere) {
  run(3, {.timeout = forever}, [](Rank& self) {
    Communicator other = *self.world.split(0);
    self.meet();
    run_threads(2, [&](int thread) {
      if (thread == 0 && self.rank != 2) {
        EXPECT_FAILS(aborted, "rank 1 aborted", self.world.barrier());
      }
      if (thread == 1 && self.rank == 1) {
        std::this_thread::sleep_for(20ms);
        self.world.abort();
      }
    });
    expect_to_hear(self, ErrorKind::aborted, "rank 1 aborted");
    EXPECT_FAILS(aborted, "rank 1 aborted", self.world.barrier());
    EXPECT_THAT(gather(other, self.rank), ElementsAre(0, 1, 2));
  });
}

TEST_P(Failures, CallsThatDifferAreAMismatchOnEveryRank) {
  struct Pair {
    Case usual;
    Case odd;
    const char* words;
  };
  const Case sum{.count = 8};
  for (const Pair& pair : {
           Pair{sum, {.count = 9}, "9 int32"},
           Pair{sum, {.count = 0}, "0 int32"},
           Pair{sum, {.count = 300'000}, "300000 int32"},
           Pair{sum, {.count = 8, .type = DataType::fp32}, "fp32"},
           Pair{sum, {.count = 8, .op = Op::max}, "max"},
           Pair{sum, {Collective::all_gather, 8}, "all_gather"},
           // Each rank only listens, so no frame shows the difference.
           Pair{{.collective = Collective::broadcast, .count = 8, .root = 1},
                {.collective = Collective::broadcast, .count = 8, .root = 0},
                "root"},
       }) {
    run(3, [&](Rank& self) {
      EXPECT_FAILS(mismatch, pair.words, check(self, self.rank == 1 ? pair.odd : pair.usual));
      self.meet();
    });
  }
}

TEST_P(Failures, UnevenCountsThatDifferAreAMismatch) {
  for (const Collective collective : {Collective::reduce_scatter_v, Collective::all_gather_v,
                                      Collective::all_to_all_v, Collective::all_to_all_vc}) {
    // The last two differ by whole segments.
    for (const Counts& counts : {Counts{8, 9}, Counts{0, 8}, Counts{8192, 16384}}) {
      run(2, [&](Rank& self) {
        EXPECT_FAILS(mismatch, name_of(collective),
                     (check(self, {collective, counts[self.rank]}), self.world.barrier()));
        self.meet();
      });
    }
  }
}

TEST(Abort, AlsoEndsAGroupOfOneRank) {
  run_job({.ranks = 1}, [](Rank& self) {
    Stream stream(self.runtime);
    self.world.barrier();
    self.world.abort();
    EXPECT_FAILS(aborted, "rank 0", self.world.barrier());
    EXPECT_FAILS(aborted, "rank 0", self.world.barrier(stream).wait());
    EXPECT_FAILS(aborted, "rank 0", self.world.send({}, 0));
    EXPECT_FAILS(aborted, "rank 0", self.world.split(0));
  });
}

TEST_P(Failures, AMessageLongerThanItsBufferIsAMismatchAndWritesNothingBeyond) {
  run(2, [](Rank& self) {
    std::vector values(8, self.rank);
    if (self.rank == 1) self.meet();
    if (self.rank == 0) {
      self.world.send(values, 1);
      self.meet();
    } else {
      EXPECT_FAILS(mismatch, "at most 4", self.world.receive(std::span(values).first(4), 0));
      EXPECT_THAT(std::span(values).last(4), testing::Each(1));
    }
    expect_to_hear(self, ErrorKind::mismatch, "at most 4");
    self.meet();
  });
}

TEST_P(Failures, ARankThatLeftIsNamed) {
  for (const bool has_links : {false, true}) {
    run(3, [&](Rank& self) {
      if (has_links) self.world.barrier();
      if (self.rank == 0) {
        self.leave();
      } else {
        EXPECT_FAILS(peer_lost, "rank 0", self.world.barrier());
      }
      self.meet();
    });
  }
}

TEST_P(Failures, DestroyingACommunicatorOrStreamAbortsWhatIsPending) {
  for (const bool destroys_stream : {false, true}) {
    run(2, [&](Rank& self) {
      if (self.rank == 0) {
        std::optional<Stream> stream(self.runtime);
        auto values = std::make_unique<std::vector<int>>(100'000);
        const Event first = self.world.all_reduce(*values, *values, Op::sum, *stream);
        const Event second = self.world.receive(*values, 1, 0, nullptr, *stream);
        std::this_thread::sleep_for(10ms);
        destroys_stream ? stream.reset() : self.leave();
        values.reset();
        EXPECT_FAILS(aborted, "destroyed", first.wait());
        EXPECT_FAILS(aborted, "destroyed", second.wait());
      } else {
        expect_to_hear(self, ErrorKind::aborted, "rank 0 destroyed");
      }
      self.meet();
    });
  }
}

TEST_P(Failures, ARankThatLeavesWithOnlyAReceivePendingHarmsNobody) {
  run(3, [](Rank& self) {
    std::array value{self.rank};
    if (self.rank == 2) {
      Stream stream(self.runtime);
      const Event unmatched = self.world.receive(value, 0, 0, nullptr, stream);
      self.leave();
      EXPECT_FAILS(aborted, "destroyed", unmatched.wait());
    }
    self.meet();
    if (self.rank == 1) self.world.send(value, 0);
    if (self.rank == 0) self.world.receive(value, 1);
    EXPECT_EQ(value[0], std::max(self.rank, 1));
    self.meet();
  });
}

TEST_P(Failures, ATimeoutCanBeSetOnceAMessageIsDue) {
  run(2, {.timeout = forever}, [](Rank& self) {
    if (self.rank == 0) {
      Stream stream(self.runtime);
      std::array<int, 1> value{};
      const Event posted = self.world.receive(value, 1, 0, nullptr, stream);
      posted.set_timeout(30ms);
      EXPECT_FAILS(timeout, "timed out after 0.03 s", posted.wait());
    }
    self.meet();
  });
}

TEST(Death, OfAnyProcessInMidCallIsNamedToAllTheOthers) {
  for (const int victim : {0, 2}) {
    for (const bool shared : {false, true}) {
      run_job({.ranks = 3, .hosting = Hosting::processes, .killed_rank = victim}, [&](Rank& self) {
        const SharedMemory memory = self.runtime.allocate(4 << 20);
        std::vector<float> own(1 << 20);
        const Buffer buffer = shared ? Buffer(memory.as<float>()) : Buffer(own);
        self.world.all_reduce(buffer, buffer);
        self.meet();
        const std::jthread killer([&] {
          std::this_thread::sleep_for(20ms);
          if (self.rank == victim) std::raise(SIGKILL);
        });
        EXPECT_TRUE(fails(ErrorKind::peer_lost, "rank " + std::to_string(victim), [&] {
          while (true) self.world.all_reduce(buffer, buffer);
        }));
      });
    }
  }
}

}  // namespace
}  // namespace plait
