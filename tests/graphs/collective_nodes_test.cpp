// The rules of fusion, streams and tuning mode, which one rank is enough to see.

#include <gmock/gmock.h>

#include <numeric>
#include <sstream>

#include "apps/kit/expectations.hpp"
#include "apps/library/graph/graph_state.hpp"
#include "interfaces/graph/collectives.hpp"
#include "platform/formats/gradient_profile.hpp"
#include "platform/os/read_file.hpp"
#include "platform/os/variables.hpp"
#include "tests/graphs/runs.hpp"
#include "tests/support/scratch_folder.hpp"

namespace plait::kit {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Names = std::vector<std::string>;
using enum DataType;

#define EXPECT_REFUSED(words, ...) \
  EXPECT_TRUE(fails([&] { static_cast<void>(__VA_ARGS__); }, ErrorKind::invalid_argument, words))

class CollectiveNodes : public ScratchFolder {
 protected:
  /// A value that the graph computes.
  Tensor value(std::int64_t count, DataType type = fp32) {
    return -graph.input("in" + std::to_string(inputs_++), type, {count});
  }
  /// An all-reduce of a new value, and a use of its result.
  void gradient(const std::string& name, std::int64_t count, CollectiveOptions options = {},
                DataType type = fp32, Op op = Op::sum) {
    options.name = name;
    graph.output(name, value(count, type).all_reduce(op, options).relu());
  }

  CompiledGraph compile(CompileOptions options = {}) {
    options.groups = {{"world", &world}, {"other", &other}};
    return {shared_runtime(), graph, options};
  }
  /// Each task's nodes, run together.
  Names buckets(const CompileOptions& options = {}) {
    Names all;
    for (const TaskInfo& task : compile(options).tasks())
      all.push_back(std::accumulate(task.nodes.begin(), task.nodes.end(), std::string()));
    return all;
  }
  CompileOptions tuning() {
    return {.tuning_folder = folder, .tuning = true, .device = devices[0]};
  }

  Graph graph;
  Communicator world = Communicator::from_environment(shared_runtime());
  Communicator other = world.split(0).value();

 private:
  int inputs_ = 0;
};

TEST_F(CollectiveNodes, AreListedAsSupportedAndRefusedWithTheCause) {
  const Names names = supported_operations(shared_runtime());
  EXPECT_THAT(names, testing::IsSupersetOf({"matmul", "xdivy", "collective:all_to_all_vc"}));
  EXPECT_THAT(names, testing::Contains(testing::StartsWith("collective:")).Times(12));
  const Tensor x = value(6);
  const Tensor batched = graph.input("b", fp32, {4, 2}, {.batched = true});
  EXPECT_REFUSED("takes integers, not fp32", x.all_reduce(Op::bit_or));
  EXPECT_REFUSED("fusion is 3", x.all_reduce(Op::sum, {.fusion = 3}));
  EXPECT_REFUSED("needs a fusion_id", x.all_reduce(Op::sum, {.fusion = 2}));
  EXPECT_REFUSED("6 rows do not divide among 4 ranks", x.reduce_scatter(4));
  EXPECT_REFUSED("the size of its group", x.all_gather(0));
  EXPECT_REFUSED("a scalar has no rows", x.sum().all_to_all());
  EXPECT_REFUSED("it sends 5 rows, but its input has 6", x.all_to_all_v({2, 3}, {2, 1}));
  EXPECT_REFUSED("no square matrix", x.all_to_all_vc({1, 2, 3}, 0));
  EXPECT_REFUSED("no rank -1", x.broadcast(-1));
  EXPECT_REFUSED("is batched", batched.reduce_scatter(2));
  EXPECT_REFUSED("batched on axis 1", batched.transpose().all_reduce());
  EXPECT_REFUSED("different graphs", Graph().send(x, 0));
}

TEST_F(CollectiveNodes, MustFitTheirCommunicators) {
  graph.output("y", value(2).all_reduce(Op::sum, {.group = "experts"}));
  EXPECT_REFUSED("the group \"experts\", but no communicator", compile());
  EXPECT_REFUSED("needs its peers", Buffers(graph).interpret(graph));
  graph = Graph();
  graph.output("y", value(2).all_gather(2, {.name = "g"}));
  EXPECT_REFUSED("\"g\": it is for 2 ranks, but the group \"world\" has 1", compile());
  graph = Graph();
  graph.output("y", value(2).broadcast(1));
  EXPECT_REFUSED("it names rank 1", compile());
  graph = Graph();
  gradient("a", 1, {.group = "other"});
  EXPECT_REFUSED("another runtime",
                 CompiledGraph(Runtime(), graph, {.groups = {{"other", &other}}}));
  CompiledGraph compiled = compile();
  other = world.split(0).value();
  EXPECT_REFUSED("\"other\" has been destroyed", Buffers(graph).run(compiled));
}

TEST_F(CollectiveNodes, AreNeitherDroppedNorMerged) {
  const Tensor x = value(2);
  for (const char* name : {"a", "a"}) static_cast<void>(x.all_reduce(Op::max, {.name = name}));
  EXPECT_THAT(buckets(), ElementsAre("a", "a"));
}

TEST_F(CollectiveNodes, ShareAStreamByGroupAndSendsAndReceivesHaveTheirOwn) {
  gradient("a", 1, {.fusion = 0});
  gradient("b", 2, {.group = "other"});
  graph.send(value(3), 0);
  graph.output("r", graph.receive(fp32, {3}, 0));
  graph.send(value(4), 0);
  graph.output("g", value(5).all_gather(1));
  std::vector<std::pair<int, std::uint64_t>> streams_and_bytes;
  for (const TaskInfo& task : compile().tasks())
    streams_and_bytes.emplace_back(task.stream, task.bytes);
  using testing::Pair;
  EXPECT_THAT(streams_and_bytes, ElementsAre(Pair(0, 4), Pair(1, 8), Pair(2, 12), Pair(3, 12),
                                             Pair(2, 16), Pair(0, 20)));
  CompileOptions options{.passes = default_passes(shared_runtime())};
  std::erase(*options.passes, "stream_assignment");
  EXPECT_REFUSED("the pass stream_assignment", compile(options));
}

TEST_F(CollectiveNodes, FuseOnlyAsSumsOfKnownShapeOfOneGroupAndType) {
  const Tensor batched = graph.input("rows", fp32, {4}, {.batched = true});
  gradient("a", 1);
  gradient("M", 1, {}, fp32, Op::max);
  gradient("h", 1, {}, DataType::bf16);
  gradient("x", 1, {.group = "other"});
  gradient("N", 1, {.fusion = 0});
  graph.output("U", batched.all_reduce(Op::sum, {.name = "U"}));
  gradient("b", 1, {.group = "hccl_world_group"});
  gradient("y", 1, {.group = "other"});
  gradient("i", 1, {}, DataType::bf16);
  EXPECT_THAT(buckets({.split_percentages = {100}}), ElementsAre("M", "N", "U", "ab", "xy", "hi"));
}

TEST_F(CollectiveNodes, FuseByIdWhateverTheSplit) {
  for (const char* name : {"a", "b", "c", "d"})
    gradient(name, 1, {.fusion = 2, .fusion_id = name[0] % 2});
  gradient("e", 1, {.fusion_id = 1});
  EXPECT_THAT(buckets({.split_indices = {0}}), ElementsAre("ac", "bd", "e"));
}

TEST_F(CollectiveNodes, TakeTheSplitFromPercentagesThenIndicesThenAProfileThenTheDefault) {
  std::vector<Gradient> gradients;
  for (char name = 'a'; const std::int64_t count : {500, 300, 150, 16, 20, 14}) {
    gradient(std::string(1, name++), count);
    gradients.push_back({fp32, 4 * static_cast<std::uint64_t>(count), std::chrono::seconds(1)});
  }
  CompileOptions options{.tuning_folder = folder};
  EXPECT_THAT(buckets(options), ElementsAre("abcd", "ef"));
  EXPECT_TRUE(std::filesystem::is_empty(folder));
  write_profile(folder, gradients, Split{0, 4, 5});
  EXPECT_THAT(buckets(options), ElementsAre("a", "bcde", "f"));
  EXPECT_THAT(optimize(shared_runtime(), graph, options).text(), HasSubstr("\"e\" sum bucket=0"));
  options.split_indices = {2};
  EXPECT_THAT(buckets(options), ElementsAre("abc", "def"));
  options.split_percentages = {45, 33, 22};
  EXPECT_THAT(buckets(options), ElementsAre("a", "b", "cdef"));
  EXPECT_REFUSED("add up to 100", compile({.split_percentages = {50, 20}}));
  EXPECT_REFUSED("6 gradients", compile({.split_indices = {6}}));
}

TEST_F(CollectiveNodes, NeverFuseIntoACycle) {
  gradient("a", 1);
  const Tensor first = value(1).all_reduce(Op::sum, {.name = "b"});
  gradient("c", 1);
  const Tensor through_another = (first + 1).all_gather(1, {.name = "G"});
  graph.output("d", through_another.all_reduce(Op::sum, {.name = "d"}));
  gradient("e", 1);
  graph.send(value(1), 0, 0, {.name = "S"});
  gradient("f", 1);
  EXPECT_THAT(buckets({.split_percentages = {100}}), ElementsAre("abc", "G", "de", "S", "f"));
}

TEST_F(CollectiveNodes, HaveProducersWriteStraightIntoTheBucketWhichIsReducedInPlace) {
  const Tensor x = graph.input("x", fp32, {8, 4});
  graph.output("a", x.matmul(x, {.transpose_left = true}).all_reduce().relu());
  graph.output("b", x.sum({0}).all_reduce().relu());
  graph.output("c", graph.concat({x.exp(), x.abs()}, 0).all_reduce().relu());
  const Graph compiled = compile({.split_percentages = {100}}).graph();
  const ir::Graph& tiles = detail::Access::state(compiled).graph();
  const auto bucket = tasks_of(tiles).at(0);
  ASSERT_EQ(bucket.size(), 3);
  Names writers;
  for (const ir::Operation& member : bucket) {
    for (const ir::Operation& operation : tiles.operations) {
      if (!operation.is_control() &&
          tiles.root_of(operation.output()) == tiles.root_of(member.inputs[0]))
        writers.emplace_back(name_of(operation));
    }
    EXPECT_EQ(tiles.storage_of(member.inputs[0]).slot, tiles.storage_of(member.output()).slot);
  }
  EXPECT_THAT(writers, ElementsAre("multiply_add", "reduce", "exp", "abs")) << compiled.text();
}

TEST_F(CollectiveNodes, OfNoElementsDoNotDisplaceTheirBucket) {
  static_cast<void>(graph.input("empty", fp32, {0}).all_reduce());
  graph.output("y", value(3).all_reduce().abs());
  CompiledGraph compiled = compile({.split_percentages = {100}});
  const Graph result = compiled.graph();
  const ir::Graph& tiles = detail::Access::state(result).graph();
  const auto bucket = tasks_of(tiles).at(0);
  ASSERT_EQ(bucket.size(), 2);
  EXPECT_EQ(tiles.storage_of(bucket[0].inputs[0]).slot, tiles.storage_of(bucket[0].output()).slot);
}

TEST_F(CollectiveNodes, FuseBroadcastsOfOneRootGroupAndTypeUpToASize) {
  const auto add = [&](const char* name, int root, DataType type, const char* group, int fusion) {
    graph.output(name, value(10, type).broadcast(root, {group, name, fusion}));
  };
  for (const char* name : {"a", "b", "c"}) add(name, 0, fp32, "world", 1);
  add("T", 0, DataType::int32, "world", 1);
  add("G", 0, fp32, "other", 1);
  add("N", 0, fp32, "world", 0);
  add("d", 0, fp32, "world", 1);
  EXPECT_EQ(CompileOptions().broadcast_fusion_bytes, 524288000);
  EXPECT_THAT(buckets(), ElementsAre("T", "G", "N", "abcd"));
  EXPECT_THAT(buckets({.broadcast_fusion_bytes = 80}), ElementsAre("ab", "T", "G", "N", "cd"));
  add("R", 1, fp32, "world", 1);
  EXPECT_THAT(optimize(shared_runtime(), graph).text(), HasSubstr("name=\"R\" rank=1\n"));
}

TEST_F(CollectiveNodes, SurviveFilesAtEveryStage) {
  for (const char* name : {"a", "b", "c"}) gradient(name, 2);
  graph.output("v", value(2).all_to_all_v({2}, {2}, {.group = "other", .name = "V"}));
  const Names expected = buckets();
  const Graph built = graph;
  for (const char* file : {"graph.json", "graph.bin"}) {
    for (const Graph& stage : {built, optimize(shared_runtime(), built)}) {
      stage.save(folder / file);
      graph = Graph::load(folder / file);
      EXPECT_EQ(buckets(), expected);
    }
  }
}

TEST_F(CollectiveNodes, OfAVersion1FileRun) {
  graph = Graph::load(variable("PLAIT_GRAPHS").value_or("tests/apps/graphs") +
                      "/version1_collectives.json");
  EXPECT_THAT(buckets(), ElementsAre("ab", "c", "d", "e", "f"));
  const std::array input{1.0F, 2.0F, 3.0F, 4.0F, 5.0F, 6.0F};
  for (const char* device : devices) {
    std::array<float, 6> output{};
    compile({.device = device}).run(std::array{ConstBuffer(input)}, std::array{Buffer(output)});
    EXPECT_THAT(output, ElementsAre(-2, -4, -6, -8, -10, -12));
  }
}

using TuningMode = CollectiveNodes;

TEST_F(TuningMode, IsRefusedWithoutAFolderOrWhileProfiling) {
  gradient("a", 1);
  EXPECT_REFUSED("needs a tuning_folder", compile({.tuning = true}));
  ::setenv("PLAIT_TRACE", (folder / "trace.json").c_str(), 1);
  const Runtime runtime;
  EXPECT_REFUSED("unset PLAIT_TRACE", CompiledGraph(runtime, graph, tuning()));
  ::unsetenv("PLAIT_TRACE");
}

TEST_F(TuningMode, TracesWhatTheSplitGovernsAndWritesItsSummaryAndProfile) {
  const Tensor batched = graph.input("rows", fp32, {4}, {.batched = true});
  gradient("a", 3);
  gradient("no", 1, {.fusion = 0});
  gradient("max", 1, {}, fp32, Op::max);
  graph.output("unknown", batched.all_reduce());
  graph.output("all", value(1).all_gather(1));
  gradient("=b,\"c\"", 5, {}, DataType::bf16);
  CompiledGraph compiled(shared_runtime(), graph, tuning());
  EXPECT_THAT(compiled.tasks(), testing::IsEmpty());

  const std::vector<Gradient> gradients{{fp32, 12}, {DataType::bf16, 10}};
  std::istringstream summary(read_file(folder / "gradient_summary.csv", 1 << 20));
  Names lines;
  for (std::string line; std::getline(summary, line);) lines.push_back(line);
  EXPECT_THAT(lines,
              ElementsAre(HasSubstr("No,gradient_size(byte),data_type,graph_id,group_name,"
                                    "gradient_node_name,trace_node_name,allreduce_node_name"),
                          testing::ContainsRegex("^1,12,float32," + model_hash(gradients) +
                                                 ",world,neg_[0-9]+,a/trace,a"),
                          testing::ContainsRegex("^2,10,bfloat16,.*,\"'=b,\"\"c\"\"\"")));

  EXPECT_FALSE(find_profile(folder, gradients));
  Buffers(graph).run(compiled);
  EXPECT_GT(find_profile(folder, gradients).value().gradients.at(1).time.count(), 0);
  EXPECT_GE(buckets({.tuning_folder = folder}).size(), 6);
}

TEST_F(TuningMode, PutsATraceBeforeItsAllReduceAsASecondReader) {
  gradient("a", 3);
  CompileOptions options = tuning();
  options.passes = {"gradient_traces"};
  const Graph traced = optimize(shared_runtime(), graph, options);
  const auto tasks = tasks_of(detail::Access::state(traced).graph());
  ASSERT_EQ(tasks.size(), 2);
  EXPECT_EQ(name_of(tasks[0][0]), "trace");
  EXPECT_EQ(tasks[0][0].inputs, tasks[1][0].inputs);
}

TEST_F(TuningMode, RunsStandInsWithNoPeers) {
  const Tensor x = graph.input("x", fp32, {4});
  graph.send(x, 3);
  for (int i = 0; const Tensor& result :
                  {x.all_reduce(), x.reduce(Op::prod, 1), x.broadcast(5), x.reduce_scatter(2),
                   x.all_gather(2), graph.receive(fp32, {2}, 3), x.all_to_all(),
                   x.all_to_all_v({1, 3}, {1, 2}), x.all_to_all_vc({4, 0, 1, 1}, 0)})
    graph.output(std::to_string(i++), result);
  using Floats = std::vector<float>;
  std::vector<Floats> outputs;
  for (const Port& port : graph.outputs()) outputs.emplace_back(port.shape[0], 9.0F);
  const Floats input{2, 3, 4, 5};
  CompiledGraph(shared_runtime(), graph, tuning())
      .run(std::array{ConstBuffer(input)}, std::vector<Buffer>(outputs.begin(), outputs.end()));
  EXPECT_THAT(outputs,
              ElementsAre(input, input, input, Floats{2, 3}, Floats{2, 3, 4, 5, 2, 3, 4, 5},
                          Floats{9, 9}, Floats(4, 1), Floats(3, 1), Floats(5, 1)));
}

TEST_F(TuningMode, FillsAllToAllsWithOnesInAllTwelveTypesAndRefusesAnother) {
  const Tensor x = graph.input("x", fp32, {1});
  std::vector<Tensor> ones;
  ones.reserve(12);
  for (int type = 0; type < 12; ++type)
    ones.push_back(x.cast(static_cast<DataType>(type)).all_to_all().cast(fp32));
  graph.output("y", graph.concat(ones, 0));
  const std::array input{5.0F};
  std::array<float, 12> output{};
  CompiledGraph(shared_runtime(), graph, tuning())
      .run(std::array{ConstBuffer(input)}, std::array{Buffer(output)});
  EXPECT_THAT(output, testing::Each(1.0F));
  EXPECT_REFUSED("no such type", graph.receive(static_cast<DataType>(200), {1}, 0));
}

}  // namespace
}  // namespace plait::kit
