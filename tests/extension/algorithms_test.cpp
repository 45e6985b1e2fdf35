// Algorithms that are not Plait's own.

#include <array>
#include <atomic>
#include <bit>
#include <mutex>
#include <set>

#include "tests/extension/extended.hpp"
#include "tests/support/dice.hpp"

namespace plait::kit {
namespace {

using testing::HasSubstr;

/// An all-reduce of one block.
class Scripted final : public Algorithm {
 public:
  explicit Scripted(std::function<void(Stage&)> steps, bool lossy = false, std::string name = "own")
      : steps_(std::move(steps)), lossy_(lossy), name_(std::move(name)) {}

  [[nodiscard]] std::string_view name() const override { return name_; }
  [[nodiscard]] bool serves(Collective collective) const override {
    return collective == Collective::all_reduce;
  }
  [[nodiscard]] bool cuts_data() const override { return false; }
  [[nodiscard]] bool is_lossy() const override { return lossy_; }
  void all_reduce(Stage& stage) const override { steps_(stage); }

 private:
  std::function<void(Stage&)> steps_;
  bool lossy_;
  std::string name_;
};

Ranks job_with(const std::function<void(Stage&)>& steps, bool lossy = false) {
  return {.runtime =
              with([=](Registry& parts) { parts.add(std::make_shared<Scripted>(steps, lossy)); }),
          .communicator = {.algorithm = "own"},
          .shares_a_runtime = true};
}

void add_the_left_neighbour(Stage& stage) {
  stage.contribute(stage.me() + 1, 0);
  stage.accumulate(stage.me() - 1, 0);
}

/// Each rank gets the reason itself, or hears it from one that has.
void expect_refused(const Ranks& job, const std::string& reason) {
  job.run([&](const Runtime& /*runtime*/, Communicator& world) {
    std::array<float, 100> values{};
    EXPECT_TRUE(fails([&] { world.all_reduce(values, values); }, ErrorKind::internal, reason));
  });
}

TEST(GuestAlgorithms, RunOnlyWhereTheyAreNamed) {
  for (const std::string setting : {"", "tree", "allreduce=TREE"}) {
    const Ranks job{{.plugins = {example("tree_all_reduce")}}, {.algorithm = setting}, 5};
    job.run([&](const Runtime& /*runtime*/, Communicator& world) {
      std::array value{world.rank() + 1};
      world.all_reduce(value, value);
      EXPECT_EQ(value[0], 15);
      EXPECT_EQ(world.last_algorithm() == "tree", !setting.empty());
      world.broadcast(value, 0);
      EXPECT_NE(world.last_algorithm(), "tree");
    });
  }
}

TEST(GuestAlgorithms, ThatCannotServeALowerLevelTakeTheTopOne) {
  const Ranks job{
      {.plugins = {example("tree_all_reduce")}}, {.algorithm = "tree", .topology = "3x2"}, 6};
  job.run([](const Runtime& /*runtime*/, Communicator& world) {
    std::vector values(1000, world.rank());
    world.all_reduce(values, values);
    EXPECT_THAT(values, testing::Each(15));
    EXPECT_THAT(world.last_algorithm(), testing::EndsWith(";level1:tree"));
  });
}

TEST(GuestAlgorithms, ThatAreWrongAreRefusedWithTheReason) {
  expect_refused(job_with(add_the_left_neighbour), "lacks the contribution of rank");
  expect_refused(job_with([](Stage& stage) { stage.accumulate(stage.me() + 1, 0); }), "sends");
  expect_refused(job_with([](Stage& stage) { stage.send(stage.me(), 0); }), "itself as its peer");
  expect_refused(job_with([](Stage& stage) { stage.send(stage.me() + 1, {0, 3}); }), "names way 3");
  expect_refused(job_with([](Stage&) { throw std::runtime_error("only for 8"); }), "only for 8");
  const auto endless = [](Stage& stage) {
    while (stage.size() > 1) stage.next_step();
  };
  expect_refused(job_with(endless), "does not end");
}

TEST(GuestAlgorithms, AreCheckedForEachTopology) {
  Ranks job = job_with(add_the_left_neighbour);
  job.ranks = 2;
  check_collectives(job);
  EXPECT_THAT(objections_to(job.runtime), HasSubstr("lacks the contribution"));
}

TEST(GuestAlgorithms, ThatAreRandomAreRefusedOrElseRight) {
  int accepted = 0;
  for (std::uint32_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    // Mostly with partners, so that many get past the first checks.
    const auto steps = [seed](Stage& stage) {
      Dice dice(seed);
      for (int moves = 1 + dice.below(4); moves > 0; --moves) {
        const int away = 1 + dice.below(stage.size() - 1);
        const bool reduces = !dice.one_in(4);
        if (!dice.one_in(20))
          (stage.*(reduces ? &Stage::contribute : &Stage::send))(stage.me() + away, 0);
        (stage.*(reduces ? &Stage::accumulate : &Stage::receive))(stage.me() - away, 0);
        if (dice.one_in(6)) stage.copy_in(0);
        if (dice.one_in(2)) stage.next_step();
      }
    };
    Ranks job = job_with(steps);
    job.ranks = 2 + static_cast<int>(seed % 2);
    std::atomic<int> right = 0;
    job.run([&](const Runtime& /*runtime*/, Communicator& world) {
      std::vector values(20'000, 1 << world.rank());
      if (fails([&] { world.all_reduce(values, values); }, ErrorKind::internal, "\"own\"")) return;
      right += values == std::vector(20'000, (1 << world.size()) - 1) ? 1 : 100;
    });
    EXPECT_THAT(right.load(), testing::AnyOf(0, job.ranks));
    accepted += right > 0 ? 1 : 0;
  }
  EXPECT_GT(accepted, 5);
  EXPECT_LT(accepted, 100);
}

TEST(LossyAlgorithms, SkipOnlyTheCheckOfContributions) {
  job_with(add_the_left_neighbour, true).run([](const Runtime& /*runtime*/, Communicator& world) {
    std::array value{static_cast<float>(1 << world.rank())};
    world.all_reduce(value, value);
    EXPECT_EQ(value[0], (std::array{5, 3, 6}[world.rank()]));
    std::array whole{1 << world.rank()};
    world.all_reduce(whole, whole);
    EXPECT_EQ(whole[0], 7);
  });
  expect_refused(job_with([](Stage& stage) { stage.accumulate(stage.me() + 1, 0); }, true),
                 "sends");
}

TEST(LossyAlgorithms, ConflictWithStrictDeterminism) {
  const Ranks job{{.plugins = {example("half_ring")}},
                  {.algorithm = "half_ring", .deterministic = "strict"}};
  EXPECT_TRUE(fails([&] { check_collectives(job); }, ErrorKind::invalid_argument, "rank order"));
}

TEST(LossyAlgorithms, WithACodecGiveAllRanksTheSameNearValues) {
  const std::array settings{
      CommunicatorOptions{.algorithm = "half_ring"},
      CommunicatorOptions{.algorithm = "half_ring", .transport = "tcp"},
      CommunicatorOptions{.algorithm = "level1:half_ring", .topology = "2x2"}};
  for (const CommunicatorOptions& setting : settings) {
    for (const std::size_t count : {0, 1, 13, 100'003}) {
      std::mutex mutex;
      std::set<std::vector<float>> results;
      Ranks{{.plugins = {example("half_ring")}}, setting, 4}.run(
          [&](const Runtime&, Communicator& world) {
            std::vector<float> values(count);
            for (std::size_t i = 0; i < count; ++i)
              values[i] = static_cast<float>(i + 1 + world.rank()) / 7;
            world.all_reduce(values, values, Op::avg);
            const std::scoped_lock lock(mutex);
            results.insert(values);
          });
      ASSERT_EQ(results.size(), 1) << count;
      for (std::size_t i = 0; i < count; ++i) {
        const float mean = results.begin()->at(i);
        ASSERT_NEAR(mean / ((static_cast<double>(i) + 2.5) / 7), 1, 0.02) << i;
        ASSERT_EQ(std::bit_cast<std::uint32_t>(mean) & 0xffffU, 0) << i;
      }
    }
  }
}

TEST(LossyAlgorithms, StillNameAMismatch) {
  const Ranks job{{.plugins = {example("half_ring")}}, {.algorithm = "half_ring"}, 2};
  job.run([](const Runtime& /*runtime*/, Communicator& world) {
    std::vector<float> values(1000 + world.rank());
    EXPECT_TRUE(fails([&] { world.all_reduce(values, values); }, ErrorKind::mismatch, "1001"));
  });
}

TEST(GuestAlgorithms, ThatWouldBePassedOverCannotReplaceOne) {
  const auto replace = [](Registry& parts) {
    parts.replace(std::make_shared<Scripted>(add_the_left_neighbour, false, "mesh_two_shot"));
  };
  EXPECT_TRUE(
      fails([&] { Runtime{with(replace)}; }, ErrorKind::invalid_argument, "the family \"mesh\""));
}

TEST(GuestAlgorithms, ThatReplaceOneMustDoSoOnEveryRank) {
  const Runtime plain;
  const Runtime changed(with([](Registry& parts) {
    parts.replace(std::make_shared<Scripted>(add_the_left_neighbour, false, "ring"));
  }));
  const std::string token = plain.create_root_token();
  const auto join = [&](const Runtime& runtime, int rank) {
    EXPECT_TRUE(fails([&] { Communicator::from_token(runtime, token, rank, 2); },
                      ErrorKind::mismatch, "a replacement for ring"));
  };
  const std::jthread other(join, changed, 1);
  join(plain, 0);
}

}  // namespace
}  // namespace plait::kit
