// PLAIT_TEST_FIRST_SEED and PLAIT_TEST_SEEDS choose other seeds, as for the simulation.

#include "tests/graphs/random_graphs.hpp"

#include <utility>

#include "plait/error.hpp"
#include "platform/variables.hpp"
#include "tests/graphs/runs.hpp"

namespace plait::kit {
namespace {

void expect_same_values_at_every_stage(const Graph& graph, Dice& dice, double tolerance,
                                       bool batched) {
  CompileOptions options{.profile = dice.one_in(3) ? "ascend910b" : "host",
                         .threads = 1 + dice.below(4),
                         .deterministic = dice.one_in(4)};
  const std::optional<std::int64_t> batch =
      batched ? std::optional(dice.below(graph.inputs()[0].shape[0] + 1)) : std::nullopt;
  Buffers expected(graph, batch);
  expected.interpret(graph);
  Buffers actual(graph, batch);
  Graph stage = graph;
  for (const std::string& pass : default_passes()) {
    options.passes = {pass};
    const Graph before = std::exchange(stage, optimize(shared_runtime(), stage, options));
    if (stage.text() == before.text()) continue;
    ASSERT_TRUE(actual.interpret(stage).agree_with(expected, tolerance))
        << "after " << pass << " of\n"
        << before.text().substr(0, 6000) << "which became\n"
        << stage.text().substr(0, 6000);
  }
  options.passes = default_passes();
  ASSERT_TRUE(runs_right(graph, options, tolerance, batch));
  if (dice.one_in(4)) {
    ASSERT_TRUE(runs_right(stage, options, tolerance, batch)) << "when it was compiled again";
  }
  for (const char* optional :
       {"dead_code", "common_subexpressions", "fusion", "in_place", "partition", "buffer_reuse"}) {
    if (dice.one_in(3)) std::erase(*options.passes, optional);
  }
  ASSERT_TRUE(runs_right(graph, options, tolerance, batch))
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

void expect_right_for(DataType type, double tolerance) {
  for_each_seed([&](Dice& dice) {
    const bool batched = dice.one_in(3);
    std::optional<Graph> graph;
    while (!graph) {
      try {
        graph = random_graph(dice, type, batched);
        Buffers(*graph).interpret(*graph);
      } catch (const Error&) {
        graph.reset();  // A batched input or a table to gather from came out empty.
      }
    }
    expect_same_values_at_every_stage(*graph, dice, tolerance, batched);
  });
}

TEST(RandomGraphs, OfInt32GiveTheSameBitsAtEveryStage) { expect_right_for(DataType::int32, 0); }
TEST(RandomGraphs, OfInt8GiveTheSameBitsAtEveryStage) { expect_right_for(DataType::int8, 0); }
TEST(RandomGraphs, OfFp32GiveTheSameValuesAtEveryStage) { expect_right_for(DataType::fp32, 2e-4); }
TEST(RandomGraphs, OfFp16GiveTheSameValuesAtEveryStage) { expect_right_for(DataType::fp16, 2e-2); }

TEST(RandomGraphs, OnSharedStoragesGiveTheSameBitsAtEveryStage) {
  for_each_seed([](Dice& dice) {
    expect_same_values_at_every_stage(random_graph_on_shared_storages(dice), dice, 0, false);
  });
}

}  // namespace
}  // namespace plait::kit
