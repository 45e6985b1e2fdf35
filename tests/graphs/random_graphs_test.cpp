// PLAIT_TEST_FIRST_SEED and PLAIT_TEST_SEEDS choose other seeds, as for the simulation.

#include "tests/graphs/random_graphs.hpp"

#include <deque>
#include <thread>
#include <utility>

#include "apps/kit/expectations.hpp"
#include "plait/communicator.hpp"
#include "plait/error.hpp"
#include "platform/os/variables.hpp"
#include "tests/graphs/runs.hpp"

namespace plait::kit {
namespace {

void expect_same_values_at_every_stage(const Graph& graph, Dice& dice, double tolerance,
                                       const std::vector<Values>& runs = {{}}) {
  CompileOptions options{.profile = dice.one_in(3) ? "ascend910b" : "host",
                         .threads = 1 + dice.below(4),
                         .deterministic = dice.one_in(4),
                         .device = devices[0]};
  std::deque<Buffers> expected;
  for (const Values& values : runs) expected.emplace_back(graph, values).interpret(graph);
  Graph stage = graph;
  for (const std::string& pass : default_passes(shared_runtime())) {
    options.passes = {pass};
    const Graph before = std::exchange(stage, optimize(shared_runtime(), stage, options));
    if (stage.text() == before.text()) continue;
    for (const Buffers& wanted : expected) {
      ASSERT_TRUE(Buffers(graph, wanted.sizes).interpret(stage).agree_with(wanted, tolerance))
          << "after " << pass << " of\n"
          << before.text().substr(0, 6000) << "which became\n"
          << stage.text().substr(0, 6000);
    }
  }
  options.passes = default_passes(shared_runtime());
  ASSERT_TRUE(runs_right(graph, options, tolerance, runs));
  if (dice.one_in(4)) {
    ASSERT_TRUE(runs_right(stage, options, tolerance, runs)) << "when it was compiled again";
  }
  for (const char* optional :
       {"dead_code", "common_subexpressions", "fusion", "in_place", "partition", "buffer_reuse"}) {
    if (dice.one_in(3)) std::erase(*options.passes, optional);
  }
  ASSERT_TRUE(runs_right(graph, options, tolerance, runs))
      << "with only " << testing::PrintToString(*options.passes);
}

template <class Test>
void for_each_seed(Test test) {
  const int first = whole_variable("PLAIT_TEST_FIRST_SEED", 0, INT32_MAX / 2).value_or(0);
  const int seeds = whole_variable("PLAIT_TEST_SEEDS", 1, INT32_MAX / 2).value_or(60);
  for (int seed = first; seed < first + seeds && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Dice dice(seed);
    EXPECT_NO_THROW(test(dice));
  }
}

/// Each name is 0, 1 or odd.
std::vector<Values> choose_runs(const Graph& graph, Dice& dice, Extents extents) {
  if (extents == Extents::fixed) return {{}};
  if (extents == Extents::batched) return {{{"batch", dice.below(graph.inputs()[0].shape[0] + 1)}}};
  std::vector<Values> runs(3, {largest_sizes.begin(), largest_sizes.end()});
  for (SizeValue& size : runs[0]) size.value = dice.one_in(2) ? 1 : 3;
  runs[2].at(dice.below(3)).value = 0;
  return runs;
}

void expect_right_for(DataType type, double tolerance, bool has_names = false) {
  for_each_seed([&](Dice& dice) {
    const Extents extents = has_names        ? Extents::named
                            : dice.one_in(3) ? Extents::batched
                                             : Extents::fixed;
    std::optional<Graph> graph;
    std::vector<Values> runs;
    while (runs.empty()) {
      try {
        graph = random_graph(dice, type, extents);
      } catch (const Error&) {
        continue;  // A batched input came out empty.
      }
      runs = choose_runs(*graph, dice, extents);
      std::erase_if(runs, [&](const Values& values) {
        try {
          Buffers(*graph, values).interpret(*graph);
          return false;
        } catch (const Error& error) {
          EXPECT_THAT(error.what(), testing::HasSubstr("whose axis")) << graph->text();
          return true;
        }
      });
    }
    expect_same_values_at_every_stage(*graph, dice, tolerance, runs);
  });
}

TEST(RandomGraphs, OfInt32GiveTheSameBitsAtEveryStage) { expect_right_for(DataType::int32, 0); }
TEST(RandomGraphs, OfInt8GiveTheSameBitsAtEveryStage) { expect_right_for(DataType::int8, 0); }
TEST(RandomGraphs, OfFp32GiveTheSameValuesAtEveryStage) { expect_right_for(DataType::fp32, 2e-4); }
TEST(RandomGraphs, OfFp16GiveTheSameValuesAtEveryStage) { expect_right_for(DataType::fp16, 2e-2); }
TEST(RandomGraphs, WithNamedSizesGiveTheSameBitsAtEveryStage) {
  expect_right_for(DataType::int32, 0, true);
}
TEST(RandomGraphs, WithNamedSizesGiveTheSameValuesAtEveryStage) {
  expect_right_for(DataType::fp32, 2e-4, true);
}

/// A collective of two ranks that hold the same values; or else plain operations with its result.
Tensor exchange(Graph& graph, const Tensor& x, Dice& dice, int rank, bool is_plain) {
  const int fusion = dice.one_in(2) ? 2 : dice.below(2);
  const CollectiveOptions options{.fusion = fusion, .fusion_id = 0};
  switch (dice.below(x.shape().empty() ? 8 : 10)) {
    case 0:
    case 1:
      return is_plain ? x + 0 : x.broadcast(1, options);
    case 2:
      if (!is_plain) graph.send(x, 1 - rank);
      return is_plain ? x + 0 : graph.receive(x.type(), x.shape(), 1 - rank);
    case 8:
      return is_plain ? graph.concat({x, x}, 0) : x.all_gather(2, options);
    case 9:
      return is_plain ? x * 2 : graph.concat({x, x}, 0).reduce_scatter(2, Op::sum, options);
    default:
      return is_plain ? x * 2 : x.all_reduce(Op::sum, options);
  }
}

TEST(RandomGraphs, WithCollectivesGiveTheBitsOfPlainOperations) {
  const std::string token = shared_runtime().create_root_token();
  const auto be_rank = [&](int rank) {
    Communicator world = Communicator::from_token(shared_runtime(), token, rank, 2);
    for_each_seed([&](Dice& dice) {
      const auto build = [&](Dice own, bool is_plain) {
        return random_graph(
            own, DataType::int32, Extents::fixed,
            [&](Graph& graph, const Tensor& x) { return exchange(graph, x, own, rank, is_plain); });
      };
      const Graph plain = build(dice, true);
      Graph graph = build(dice, false);
      Buffers expected(plain);
      if (fails([&] { expected.interpret(plain); }, ErrorKind::invalid_argument, "gather")) return;
      CompileOptions options{.passes = default_passes(shared_runtime()),
                             .profile = dice.one_in(4) ? "ascend910b" : "host",
                             .threads = 1 + dice.below(3),
                             .groups = {{"world", &world}},
                             .device = dice.below(4) == rank ? devices.back() : devices[0]};
      if (dice.one_in(4)) graph = optimize(shared_runtime(), graph, options);
      for (const char* optional : {"collective_order", "fusion", "in_place", "buffer_reuse"}) {
        if (dice.one_in(6)) std::erase(*options.passes, optional);
      }
      CompiledGraph compiled(shared_runtime(), graph, options);
      for (int run = 0; run < 2; ++run)
        EXPECT_TRUE(Buffers(plain).run(compiled).agree_with(expected, 0)) << graph.text();
    });
  };
  const std::jthread second(be_rank, 1);
  be_rank(0);
}

TEST(RandomGraphs, OnSharedStoragesGiveTheSameBitsAtEveryStage) {
  for_each_seed([](Dice& dice) {
    expect_same_values_at_every_stage(random_graph_on_shared_storages(dice), dice, 0);
  });
}

}  // namespace
}  // namespace plait::kit
