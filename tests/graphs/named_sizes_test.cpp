#include "apps/kit/expectations.hpp"
#include "apps/library/graph/graph_state.hpp"
#include "tests/graphs/runs.hpp"
#include "tests/system/allocation_count.hpp"

namespace plait::kit {
namespace {

using enum DataType;
using testing::ElementsAre;

#define EXPECT_REFUSED(words, ...) \
  EXPECT_TRUE(fails([&] { static_cast<void>(__VA_ARGS__); }, ErrorKind::invalid_argument, words))

Graph attention(const Size& heads, const Size& tokens) {
  Graph graph;
  const Tensor q = graph.input("q", fp32, {heads, tokens, 8});
  const Tensor weights =
      q.matmul(graph.input("k", fp32, q.sizes()), {.transpose_right = true}).softmax();
  graph.output("y", weights.matmul(graph.input("v", fp32, q.sizes())));
  return graph;
}

const ir::Graph& inside(const Graph& graph) { return detail::Access::state(graph).graph(); }

TEST(NamedSizes, TheOperationsDoNotGrowWithTheTensors) {
  const auto operations_at = [&](std::int64_t tokens, const char* profile = "host") {
    return inside(optimize(shared_runtime(), attention(32, tokens), {.profile = profile}))
        .operations.size();
  };
  EXPECT_EQ(operations_at(8192), operations_at(512));
  EXPECT_LT(operations_at(8192, "ascend910b"), 100);
}

TEST(NamedSizes, OneCompilationServesAllValues) {
  std::vector<Values> runs;
  for (const auto& [heads, tokens] : {std::pair{2, 7}, {0, 3}, {3, 0}, {1, 1}, {1, 131}})
    runs.push_back({{"heads", heads}, {"tokens", tokens}});
  for (const char* profile : {"host", "ascend950"})
    EXPECT_TRUE(runs_right(attention("heads", "tokens"), {.profile = profile}, 1e-5, runs));
}

TEST(NamedSizes, AFoldOverAnAxisOfAnyLengthIsRight) {
  Graph graph;
  const Tensor x = graph.input("x", int8, {"n"});
  graph.output("sum", x.cast(int64).sum());
  graph.output("columns", x.reshape({-1, 1}).expand({"n", 3}).amax({0}));
  EXPECT_TRUE(runs_right(graph, {}, 0, {{{"n", 1}}, {{"n", 70'001}}}));
}

TEST(NamedSizes, AreFoundFromTheBuffersOrAskedFor) {
  Graph graph;
  const Tensor x = graph.input("x", int32, {"rows", "columns"});
  graph.output("y", x * x.sizes()[0] + graph.arange(int32, "columns", 10, 10));
  EXPECT_THAT(graph.size_names(), ElementsAre("columns", "rows"));
  EXPECT_EQ(graph.outputs()[0].shape, (Shape{-1, -1}));
  EXPECT_REFUSED("known only in a run", x.shape());
  CompiledGraph compiled(shared_runtime(), graph, {.device = devices[0]});
  const std::array in{1, 2, 3, 4, 5, 6};
  std::array<int, 6> out{};
  const auto run = [&](const Values& sizes) {
    compiled.run(std::array{ConstBuffer(in)}, std::array{Buffer(out)}, sizes);
  };
  run({{"rows", 2}});
  EXPECT_THAT(out, ElementsAre(12, 24, 36, 18, 30, 42));
  EXPECT_REFUSED("do not tell the size \"columns\"", run({}));
  EXPECT_REFUSED("no size \"row\"; it has columns, rows", run({{"row", 2}}));
  EXPECT_REFUSED("must not be negative", run({{"rows", -2}}));
  EXPECT_REFUSED("\"x\" takes 4 int32 (4x1 with rows = 4, columns = 1), but its buffer has 6",
                 run({{"rows", 4}}));
}

TEST(NamedSizes, WhatTheBuilderCannotKnowIsCheckedInEachRun) {
  Graph graph;
  const Tensor x = graph.input("x", fp32, {"n"});
  EXPECT_REFUSED("[n] and [m] do not broadcast", x + graph.input("other", fp32, {"m"}));
  graph.output("window", x.view({4}, {0}));
  graph.output("pairs", x.reshape({-1, 2}).sum({1}));
  EXPECT_TRUE(runs_right(graph, {}, 1e-6, {{{"m", 0}, {"n", 6}}}));
  CompiledGraph compiled(shared_runtime(), graph, {.device = devices[0]});
  for (const auto& [n, cause] :
       {std::pair{2, "a window of 4"}, {5, "must have the elements of [n]"}}) {
    Buffers buffers(graph, {{"m", 0}, {"n", n}});
    EXPECT_REFUSED(cause, buffers.run(compiled));
    EXPECT_REFUSED(cause, buffers.interpret(graph));
  }
}

TEST(NamedSizes, AsOperandsMustFitTheTensorsType) {
  for (const auto& [type, most] : {std::pair{fp16, 65504}, {int8, 127}, {uint16, 65535}}) {
    Graph graph;
    graph.output("y", graph.input("x", type, {}) + Size("n"));
    CompiledGraph compiled(shared_runtime(), graph, {.device = devices[0]});
    EXPECT_NO_THROW(Buffers(graph, {{"n", most}}).run(compiled));
    EXPECT_REFUSED("the operand n must fit", Buffers(graph, {{"n", most + 1}}).run(compiled));
  }
}

TEST(NamedSizes, AnyNumberOfEmptyRowsTakesNoTime) {
  Graph graph;
  const Tensor x = graph.input("x", fp32, {"rows", "columns"});
  graph.output("y", x.softmax().cumsum(1) + 1);
  CompiledGraph compiled(shared_runtime(), graph, {.device = devices[0]});
  EXPECT_NO_THROW(Buffers(graph, {{"rows", std::int64_t{1} << 39U}, {"columns", 0}}).run(compiled));
}

TEST(NamedSizes, ThatOverflowOrNeedTooMuchMemoryAreRefusedAndTheNextRunWorks) {
  Graph graph;
  const Tensor column = graph.arange(fp64, "n").reshape({-1, 1});
  const Tensor all = (column - column.transpose()).abs();
  graph.output("y", (all + all.transpose()).sum());
  for (const char* device : devices) {
    CompiledGraph compiled(shared_runtime(), graph, {.device = device});
    std::array<double, 1> sum{};
    const auto run = [&](std::int64_t n) {
      compiled.run({}, std::array{Buffer(sum)}, Values{{"n", n}});
    };
    EXPECT_REFUSED("overflows", run(std::int64_t{1} << 40U));
    EXPECT_REFUSED("n = 2000000", run(2'000'000));
    EXPECT_TRUE(fails([&] { run(1'000'000); }, ErrorKind::system, "needs a workspace of"));
    run(3);
    EXPECT_EQ(sum[0], 16);
  }
}

TEST(NamedSizes, ARunThatIsNoLargerThanAnEarlierOneAllocatesNothing) {
  const Graph graph = attention("heads", "tokens");
  CompiledGraph compiled(shared_runtime(), graph, {.threads = 1});
  Buffers(graph, {{"heads", 3}, {"tokens", 90}}).run(compiled);
  for (const std::int64_t tokens : {90, 33, 0}) {
    const Buffers buffers(graph, {{"heads", 2}, {"tokens", tokens}});
    EXPECT_TRUE(eventually([&] {
      const std::uint64_t before = allocation_count();
      compiled.run(buffers.inputs, buffers.outputs, buffers.sizes);
      return allocation_count() == before;
    }));
  }
}

TEST(States, AreWrittenInPlaceAndKeepTheRest) {
  Graph graph;
  const Tensor cache = graph.state("cache", int32, {"room"});
  const Tensor x = graph.input("x", int32, {"count"});
  graph.output("before", cache.sum());
  cache.write(x, {"past"});
  graph.output("after", cache.view({"past + count"}, {0}).sum());
  EXPECT_REFUSED("declare a state", x.write(x, {0}));
  EXPECT_REFUSED("write to the source", cache.view({"count"}, {0}).write(x, {0}));
  EXPECT_REFUSED("write to the source", cache.reshape({-1}).write(x, {0}));
  for (const char* device : devices) {
    CompiledGraph compiled(shared_runtime(), graph, {.device = device});
    std::array kept{1, 2, 3, 4};
    std::array<int, 1> before{};
    std::array<int, 1> after{};
    const auto append = [&](const std::vector<int>& values, std::int64_t past) {
      compiled.run(std::array{ConstBuffer(values)}, std::array<Buffer, 3>{kept, before, after},
                   Values{{"past", past}});
    };
    append({20, 30}, 1);
    EXPECT_EQ(std::pair(before[0], after[0]), std::pair(10, 51));
    EXPECT_REFUSED("past = 3", append({7, 7}, 3));
    EXPECT_THAT(kept, ElementsAre(1, 20, 30, 4));
  }
}

/// In DDR, of the compiled graph.
std::int64_t elements_in_workspace(const Graph& graph) {
  const Graph compiled = optimize(shared_runtime(), graph);
  std::int64_t elements = 0;
  for (const ir::Storage& storage : inside(compiled).storages) {
    if (storage.slot >= 0 && storage.space == ir::Space::ddr)
      elements += ir::volume_of(storage.shape).value();
  }
  return elements;
}

TEST(Workspaces, HoldNeitherAnExpandedOperandNorWhatIsOnlySummed) {
  Graph product;
  const Tensor weights = product.input("w", fp32, {1024, 1024}).expand({200, 1024, 1024});
  product.output("y", weights.matmul(product.input("x", fp32, {200, 1024, 4})));
  EXPECT_EQ(elements_in_workspace(product), 0);
  Graph sum;
  sum.output("y", sum.input("x", int8, {32 << 20}).cast(int64).sum());
  EXPECT_GT(elements_in_workspace(sum), 0);
  EXPECT_LT(elements_in_workspace(sum), 1 << 16);
}

}  // namespace
}  // namespace plait::kit
