#include <cstring>
#include <thread>

#include "apps/kit/expectations.hpp"
#include "tests/graphs/runs.hpp"
#include "tests/system/allocation_count.hpp"

namespace plait::kit {
namespace {

using enum DataType;
using testing::HasSubstr;
using testing::Not;

template <class Action>
testing::AssertionResult is_refused(std::string_view cause, Action action) {
  return fails([&] { static_cast<void>(action()); }, ErrorKind::invalid_argument, cause);
}

Graph product(DataType type, std::int64_t m, std::int64_t k, std::int64_t n, Graph graph = {}) {
  const Tensor left = graph.input("a", type, {m, k});
  graph.output("c", left.matmul(graph.input("b", type, {k, n})));
  return graph;
}

/// Large enough for several tiles and blocks with the tiles that Plait chooses.
Graph layer(std::int64_t batch) {
  Graph graph;
  const Tensor x = graph.input("x", fp32, {batch, 24}, {.batched = true});
  const Tensor weights = graph.input("w", fp32, {24, 160});
  const Tensor bias = graph.input("b", fp32, {160});
  const Tensor hidden = (x.matmul(weights) + bias).gelu().layer_norm(bias, bias);
  static_cast<void>(hidden.exp());
  graph.output("y", (hidden.softmax() + hidden.softmax()).reshape({-1, 2, 80}));
  graph.output("gradient", x.transpose().matmul(hidden));
  graph.output("mean", hidden.mean({0}));
  return graph;
}

TEST(CompiledGraphs, ASmallOneGivesTheValuesWorkedOutByHand) {
  Graph graph;
  const Tensor x = graph.input("x", fp32, {2, 2});
  const std::array weights{1.0F, 2.0F, 3.0F, 4.0F};
  graph.output("y", (1 - x.matmul(graph.constant(weights, {2, 2}))).relu() / 2);
  const std::array in{1.0F, -1.0F, 2.0F, -3.0F};
  std::array<float, 4> out{};
  CompiledGraph(shared_runtime(), graph, {.device = devices[0]})
      .run(std::array{ConstBuffer(in)}, std::array{Buffer(out)});
  EXPECT_THAT(out, testing::ElementsAre(1.5, 1.5, 4, 4.5));
}

TEST(CompiledGraphs, SplitKIntoFp32AndThenAnAddInVectorTilesIsRight) {
  Graph graph;
  graph.set_cube_tile({32, 128, 64});
  graph.set_split_k(true);
  const Tensor left = graph.input("a", fp16, {32, 128});
  const Tensor sums = left.matmul(graph.input("b", fp16, {128, 512}), {.type = fp32});
  graph.set_vector_tile({32, 32});
  graph.output("c", sums + 0.0);
  for (const char* profile : {"host", "ascend910b", "ascend950"}) {
    const CompileOptions options{.profile = profile, .threads = 4};
    EXPECT_TRUE(runs_right(graph, options, 1e-6));
    EXPECT_THAT(optimize(shared_runtime(), graph, options).text(), HasSubstr("atomic_add"));
  }
}

TEST(CompiledGraphs, SplitKIsChosenForADeepMatmulAndIsRightOnSeveralThreadsEachTime) {
  for (const auto& [type, tolerance] : {std::pair{fp32, 1e-5}, {bf16, 1e-2}, {int8, 0}}) {
    const Graph graph = product(type, 16, 8192, 24);
    EXPECT_THAT(optimize(shared_runtime(), graph, {.threads = 4}).text(), HasSubstr("atomic_add"));
    EXPECT_TRUE(runs_right(graph, {.threads = 4}, tolerance));
  }
}

TEST(CompiledGraphs, DeterministicSplitKGivesTheSameBitsOnAnyThreads) {
  Graph graph;
  graph.set_cube_tile({32, 64, 32});
  graph.set_split_k(true);
  const Tensor left = graph.input("a", fp32, {32, 1024}).exp();
  graph.output("c", left.matmul(graph.input("b", fp32, {1024, 32})));
  CompiledGraph alone(shared_runtime(), graph,
                      {.threads = 1, .deterministic = true, .device = devices[0]});
  CompiledGraph together(shared_runtime(), graph,
                         {.threads = 4, .deterministic = true, .device = devices[0]});
  Buffers expected(graph);
  expected.run(alone);
  Buffers actual(graph);
  for (int run = 0; run < 30; ++run) ASSERT_TRUE(actual.run(together).agree_with(expected, 0));
}

TEST(CompiledGraphs, InputsNeedNotBeAligned) {
  for (const DataType type : {fp32, bf16, fp64}) {
    Graph graph;
    const Tensor x = graph.input("x", type, {37, 50});
    const Tensor indices = graph.input("indices", int64, {9});
    graph.output("mapped", (x * graph.input("scales", type, {37, 1})).cast(int32));
    graph.output("rows", x.gather(indices));
    graph.output("folded", x.amax({0}) + x.amax() + indices.sum().cast(type));
    if (type != fp64) graph.output("product", x.matmul(x.transpose()).matmul(x));
    CompiledGraph compiled(shared_runtime(), graph, {.deterministic = true, .device = devices[0]});
    Buffers expected(graph);
    Buffers actual(graph);
    std::vector<std::vector<char>> shifted;
    for (ConstBuffer& input : actual.inputs) {
      const std::size_t bytes = input.count * size_of(input.type);
      char* start = shifted.emplace_back(bytes + 1).data() + 1;
      input.data = std::memcpy(start, input.data, bytes);
    }
    EXPECT_TRUE(actual.run(compiled).agree_with(expected.run(compiled), 0));
  }
}

/// Its members are new threads each time.
Team team_of(int members, std::atomic<int>& runs) {
  return [members, &runs](const std::function<void(int)>& work) {
    ++runs;
    std::vector<std::jthread> others;
    for (int member = 1; member < members; ++member) others.emplace_back(work, member);
    work(0);
  };
}

TEST(CompiledGraphs, ATeamOfAnySizeGivesWhatTheDeviceThreadsDo) {
  const Graph graph = layer(1500);
  CompiledGraph own(shared_runtime(), graph, {.threads = 3, .deterministic = true});
  Buffers expected(graph);
  expected.run(own);
  for (const int members : {1, 2, 5}) {
    std::atomic<int> runs = 0;
    CompiledGraph lent(shared_runtime(), graph,
                       {.threads = 3, .deterministic = true, .team = team_of(members, runs)});
    for (int run = 0; run < 3; ++run) ASSERT_TRUE(Buffers(graph).run(lent).agree_with(expected, 0));
    EXPECT_EQ(runs, 3);
  }
}

TEST(CompiledGraphs, AnErrorPassesThroughATeam) {
  Graph graph = layer(1500);
  const Tensor table = graph.input("table", fp32, {4, 8});
  graph.output("rows", table.gather(graph.input("indices", int32, {2})));
  std::atomic<int> runs = 0;
  CompiledGraph lent(shared_runtime(), graph, {.threads = 2, .team = team_of(2, runs)});
  Buffers spoilt(graph);
  const std::array indices{0, 4};
  spoilt.inputs.back() = indices;
  EXPECT_TRUE(is_refused("the index 4 is outside", [&] { spoilt.run(lent); }));
  Buffers(graph).run(lent);
  EXPECT_EQ(runs, 2);
}

TEST(CompiledGraphs, AnNzResultHasElementsWhereTheLayoutSays) {
  constexpr int m = 5;
  constexpr int n = 11;
  Graph graph;
  const Tensor rows = graph.input("rows", int32, {m, 2});
  graph.output("c", rows.matmul(graph.input("columns", int32, {2, n}), {.nz = true}));
  EXPECT_EQ(graph.outputs()[0].shape, (Shape{2, 16, 8}));
  std::vector<int> left;
  std::vector<int> right(2 * n, 100);
  for (int i = 0; i < m; ++i) left.insert(left.end(), {i, 1});
  for (int j = 0; j < n; ++j) right[n + j] = j;
  std::vector<int> out(2 * 16 * 8);
  CompiledGraph(shared_runtime(), graph, {.device = devices[0]})
      .run(std::array{ConstBuffer(left), ConstBuffer(right)}, std::array{Buffer(out)});
  for (int i = 0; i < m; ++i) {
    for (int j = 0; j < n; ++j) EXPECT_EQ(out[(j / 8 * 16 * 8) + (i * 8) + (j % 8)], (100 * i) + j);
  }
}

TEST(CompiledGraphs, OneServesSmallerBatchesAsAGraphBuiltForThemWould) {
  CompiledGraph compiled(shared_runtime(), layer(150), {.threads = 3, .device = devices[0]});
  for (const std::int64_t batch : {150, 1, 77, 150}) {
    const Graph exact = layer(batch);
    EXPECT_TRUE(Buffers(exact).run(compiled).agree_with(Buffers(exact).interpret(exact), 1e-4))
        << batch;
  }
  EXPECT_TRUE(is_refused("built for 0 to 150", [&] { Buffers(layer(151)).run(compiled); }));
}

TEST(CompiledGraphs, APartThatIsNotBatchedStaysWithinABatchedOutput) {
  Graph graph;
  const Tensor fixed = -graph.input("fixed", int32, {7, 2});
  graph.output("joined",
               graph.concat({fixed, graph.input("x", int32, {7, 3}, {.batched = true})}, 1));
  graph.output("all_of_it", fixed.sum());
  for (const std::int64_t batch : {0, 3, 7})
    EXPECT_TRUE(runs_right(graph, {}, 0, {{{"batch", batch}}}));
}

TEST(CompiledGraphs, SquaresAndCubesAreProducts) {
  for (const DataType type : {fp32, fp16}) {
    Graph graph;
    const Tensor x = graph.input("x", type, {50});
    graph.output("square", x.pow(2));
    graph.output("cube", x.pow(3));
    EXPECT_THAT(optimize(shared_runtime(), graph).text(), Not(HasSubstr("pow")));
    EXPECT_TRUE(runs_right(graph, {}, 1e-6));
  }
}

TEST(CompiledGraphs, TurningAPassOffChangesWhatRunsAndNotItsValues) {
  const Graph graph = layer(150);
  const std::string usual = CompiledGraph(shared_runtime(), graph).graph().text();
  for (const char* pass :
       {"dead_code", "common_subexpressions", "fusion", "in_place", "buffer_reuse"}) {
    CompileOptions options{.passes = default_passes(shared_runtime())};
    std::erase(*options.passes, pass);
    EXPECT_NE(CompiledGraph(shared_runtime(), graph, options).graph().text(), usual) << pass;
    EXPECT_TRUE(runs_right(graph, options, 1e-4)) << pass;
  }
}

TEST(CompiledGraphs, APassThatIsNeededIsNamed) {
  for (const char* pass : {"lowering", "expansion", "atomic_lowering"}) {
    Graph graph;
    graph.set_split_k(true);
    const Tensor x = graph.input("x", fp32, {4, 4});
    graph.output("y", x.matmul(x).softmax());
    CompileOptions options{.passes = default_passes(shared_runtime())};
    std::erase(*options.passes, pass);
    EXPECT_TRUE(is_refused(pass, [&] { return CompiledGraph(shared_runtime(), graph, options); }));
  }
}

TEST(CompiledGraphs, AChipsTilesRunOnTheCpuAndOnesThatDoNotFitAreRefused) {
  EXPECT_TRUE(runs_right(layer(150), {.profile = "ascend950"}, 1e-4));
  Graph wide;
  wide.set_cube_tile({256, 64, 256});
  product(fp16, 256, 64, 256, wide);
  EXPECT_NO_THROW(CompiledGraph(shared_runtime(), wide, {.profile = "ascend950"}));
  EXPECT_TRUE(is_refused("L0C needs 262144 bytes, but has 131072", [&] {
    return CompiledGraph(shared_runtime(), wide, {.profile = "ascend910b"});
  }));
}

TEST(CompiledGraphs, ARepeatRunAllocatesNothing) {
  const Graph graph = layer(150);
  CompiledGraph compiled(shared_runtime(), graph, {.threads = 4});
  Buffers full(graph);
  const Buffers part(graph, 9);
  full.run(compiled);
  // A device thread may be late with its first wait, and sets that up once.
  EXPECT_TRUE(eventually([&] {
    const std::uint64_t before = allocation_count();
    for (int run = 0; run < 10; ++run) {
      compiled.run(full.inputs, full.outputs);
      compiled.run(part.inputs, part.outputs);
    }
    return allocation_count() == before;
  }));
}

TEST(CompiledGraphs, RunsFromSeveralThreadsTakeTurns) {
  const Graph graph = layer(150);
  CompiledGraph compiled(shared_runtime(), graph,
                         {.threads = 3, .deterministic = true, .device = devices[0]});
  std::vector<std::jthread> threads;
  for (const std::int64_t batch : {150, 40, 3}) {
    threads.emplace_back([&, batch] {
      Buffers first(graph, batch);
      first.run(compiled);
      for (int run = 0; run < 5; ++run)
        EXPECT_TRUE(Buffers(graph, batch).run(compiled).agree_with(first, 0));
    });
  }
}

TEST(CompiledGraphs, AnIndexOutOfRangeIsNamedAndTheNextRunWorks) {
  Graph graph;
  const std::array table{10, 11, 20, 21};
  graph.output("rows", graph.constant(table, {2, 2}).gather(graph.input("index", int64, {1})));
  CompiledGraph compiled(shared_runtime(), graph, {.device = devices[0]});
  std::array<int, 2> row{};
  const auto look_up = [&](std::int64_t index) {
    compiled.run(std::array{ConstBuffer(&index, 1, int64)}, std::array{Buffer(row)});
  };
  EXPECT_TRUE(is_refused("whose axis 0 has 2 elements", [&] { look_up(2); }));
  EXPECT_TRUE(is_refused("index -1", [&] { look_up(-1); }));
  look_up(1);
  EXPECT_THAT(row, testing::ElementsAre(20, 21));
}

TEST(CompiledGraphs, BuffersThatDoNotFitAreRefusedByName) {
  Graph graph;
  graph.output("y", -graph.input("x", fp32, {4}));
  CompiledGraph compiled(shared_runtime(), graph, {.device = devices[0]});
  std::array<float, 9> memory{};
  const auto run = [&](ConstBuffer in, Buffer out) { compiled.run({&in, 1}, {&out, 1}); };
  const Buffer first(memory.data(), 4, fp32);
  EXPECT_TRUE(is_refused("\"x\" takes 4 fp32 (4), but its buffer has 3 fp32", [&] {
    run({&memory[4], 3, fp32}, first);
  }));
  EXPECT_TRUE(is_refused("4 int32", [&] { run({&memory[4], 4, int32}, first); }));
  EXPECT_TRUE(is_refused("\"y\" overlaps", [&] { run({&memory[3], 4, fp32}, first); }));
  EXPECT_TRUE(is_refused("not aligned", [&] {
    run({&memory[4], 4, fp32}, {reinterpret_cast<char*>(memory.data()) + 1, 4, fp32});
  }));
  EXPECT_TRUE(is_refused("1 inputs and 1 outputs", [&] { compiled.run({}, {}); }));
}

TEST(Builders, RefuseWithTheCauseAndLeaveTheGraphAsItWas) {
  Graph graph;
  const Tensor x = graph.input("x", fp32, {6, 4}, {.batched = true});
  const Tensor whole = graph.input("whole", int8, {3});
  const Tensor turned = x.transpose();
  const Tensor third_row = x.view({1, 4}, {2, 0});
  EXPECT_NO_THROW(static_cast<void>(x - x.view({1, 4}, {0, 0})));
  const std::string before = graph.text();
  EXPECT_TRUE(is_refused("add: the operands are fp32 and int8", [&] { return x + whole; }));
  EXPECT_TRUE(is_refused("6x4 and 4x6 do not broadcast", [&] { return x * turned; }));
  EXPECT_TRUE(is_refused("inner extents", [&] { return x.matmul(x); }));
  EXPECT_TRUE(is_refused("takes floats", [&] { return whole / 2; }));
  EXPECT_TRUE(is_refused("0.5 is no int8", [&] { return whole * 0.5; }));
  EXPECT_TRUE(is_refused("300 is no int8", [&] { return whole + 300; }));
  EXPECT_TRUE(is_refused("1e+300 is no fp32", [&] { return x * 1e300; }));
  EXPECT_TRUE(is_refused("no axis 2", [&] { return x.sum({2}); }));
  EXPECT_TRUE(is_refused("does not lie within 6x4", [&] { return x.view({2, 2}, {5, 0}); }));
  EXPECT_TRUE(is_refused("batched axis", [&] { return x.reshape({4, 6}); }));
  EXPECT_TRUE(is_refused("a smaller batch lacks", [&] { return x - third_row; }));
  EXPECT_TRUE(is_refused("only its first", [&] { graph.output("y", turned); }));
  EXPECT_TRUE(is_refused("\"x\" already", [&] { graph.output("x", x); }));
  EXPECT_TRUE(is_refused("more than", [&] {
    return graph.input("huge", fp32, {1 << 30, 1 << 30});
  }));
  EXPECT_TRUE(is_refused("different graphs", [&] { return x + Graph().input("x", fp32, {}); }));
  EXPECT_EQ(graph.text(), before);
}

TEST(Dumps, KeepANameAsText) {
  Graph graph;
  graph.output("a\"];\n&lt;\\N", graph.input("x", fp32, {1}));
  EXPECT_THAT(graph.graphviz(), HasSubstr(R"(label="output a\"]; &#38;lt;\\N: fp32)"));
  EXPECT_THAT(graph.text(), Not(HasSubstr(";\n")));
}

}  // namespace
}  // namespace plait::kit
