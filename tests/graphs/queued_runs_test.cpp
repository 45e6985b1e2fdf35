// A graph's runs on a stream, and on a device's own memory.

#include <thread>

#include "apps/kit/expectations.hpp"
#include "plait/communicator.hpp"
#include "tests/graphs/runs.hpp"
#include "tests/system/allocation_count.hpp"

namespace plait::kit {
namespace {

using testing::Each;
using testing::ElementsAre;
using Numbers = std::vector<int>;

/// Doubles its state, and adds the input.
Graph stepping(bool sums_ranks = false) {
  Graph graph;
  const Tensor total = graph.state("total", DataType::int32, {"n"});
  const Tensor x = graph.input("x", DataType::int32, {"n"});
  total.write(total * 2 + (sums_ranks ? x.all_reduce() : x), {0});
  return graph;
}

Event step(CompiledGraph& compiled, Stream& stream, ConstBuffer x, Buffer total) {
  return compiled.run(stream, {&x, 1}, {&total, 1});
}

TEST(QueuedRuns, WaitTheirTurnAndOutliveTheirGraph) {
  for (const char* device : devices) {
    Stream stream(shared_runtime());
    std::atomic<bool> may_begin = false;
    static_cast<void>(stream.run([&] { return may_begin.load(); }));
    const std::array bits{Numbers(3, 1), Numbers(3, 0)};
    Numbers total(3);
    Event last;
    {
      CompiledGraph compiled(shared_runtime(), stepping(), {.device = device});
      for (const int bit : {0, 1, 0, 0}) last = step(compiled, stream, bits.at(bit), total);
    }
    EXPECT_FALSE(last.poll());
    EXPECT_THAT(total, Each(0));
    may_begin = true;
    last.wait();
    EXPECT_THAT(total, Each(0b1011));
  }
}

TEST(QueuedRuns, BadBuffersAreRefusedAtOnceAndAFaultFailsTheStream) {
  Graph graph;
  const std::array table{10, 20};
  graph.output("row",
               graph.constant(table, {2, 1}).gather(graph.input("index", DataType::int32, {1})));
  for (const char* device : devices) {
    CompiledGraph compiled(shared_runtime(), graph, {.device = device});
    Stream stream(shared_runtime());
    const std::array indices{Numbers{2}, Numbers{1}};
    Numbers row(1);
    EXPECT_TRUE(fails([&] { step(compiled, stream, table, row); }, ErrorKind::invalid_argument,
                      "\"index\" takes 1"));
    step(compiled, stream, indices[0], row);
    EXPECT_TRUE(
        fails([&] { stream.synchronize(); }, ErrorKind::invalid_argument, "index 2 is outside"));
    step(compiled, stream, indices[1], row).wait();
    EXPECT_EQ(row[0], 20);
  }
}

TEST(QueuedRuns, KeepTheirPlaceAmongTheirCommunicatorsCalls) {
  const std::string token = shared_runtime().create_root_token();
  const auto be_rank = [&](int rank) {
    Communicator world = Communicator::from_token(shared_runtime(), token, rank, 2);
    CompiledGraph compiled(shared_runtime(), stepping(true),
                           {.groups = {{"world", &world}}, .device = device_of(rank)});
    Stream stream(shared_runtime());
    for (const std::size_t count : {3, 0, 20'001}) {
      const Numbers x(count, rank + 1);
      Numbers total(count);
      Numbers between{rank};
      step(compiled, stream, x, total);
      world.all_reduce(between, between);
      step(compiled, stream, x, total).wait();
      EXPECT_THAT(between, ElementsAre(1));
      EXPECT_EQ(total, Numbers(count, 9));
    }
  };
  const std::jthread second(be_rank, 1);
  be_rank(0);
}

TEST(NamedSizes, RowsThatDoNotDivideAmongTheRanksAreRefusedAndTheGroupGoesOn) {
  const std::string token = shared_runtime().create_root_token();
  const auto be_rank = [&](int rank) {
    Communicator world = Communicator::from_token(shared_runtime(), token, rank, 2);
    for (const bool scatters : {false, true}) {
      Graph graph;
      const Tensor x = graph.input("x", DataType::int32, {"n", 2});
      graph.output("y", scatters ? x.reduce_scatter(2) : x.all_to_all());
      CompiledGraph compiled(shared_runtime(), graph,
                             {.groups = {{"world", &world}}, .device = devices[0]});
      EXPECT_TRUE(fails(
          [&] {
            Buffers(graph, {{"n", 3}}).run(compiled);
          },
          ErrorKind::invalid_argument, "among 2 ranks"));
      EXPECT_NO_THROW(Buffers(graph, {{"n", 4}}).run(compiled));
    }
  };
  const std::jthread second(be_rank, 1);
  be_rank(0);
}

TEST(QueuedRuns, ARepeatAllocatesNothing) {
  CompiledGraph compiled(shared_runtime(), stepping());
  Stream stream(shared_runtime());
  const Numbers x(100);
  Numbers total(100);
  EXPECT_TRUE(eventually([&] {
    const std::uint64_t before = allocation_count();
    for (int run = 0; run < 10; ++run) step(compiled, stream, x, total).wait();
    return allocation_count() == before;
  }));
}

TEST(DeviceBuffers, StayOnTheirDeviceBetweenRunsAndAnotherDeviceRefusesThem) {
  const Runtime& runtime = shared_runtime();
  const DeviceMemory memory = runtime.allocate_on("reference", 8);
  const std::array total{memory.buffer(DataType::int32)};
  Numbers values{1, 5};
  const std::array x{ConstBuffer(values)};
  CompiledGraph compiled(runtime, stepping(), {.device = "reference"});
  EXPECT_TRUE(
      fails([&] { compiled.run(x, total); }, ErrorKind::invalid_argument, "nothing has written"));
  runtime.copy(values, total[0]);
  for (int run = 0; run < 2; ++run) compiled.run(x, total);
  EXPECT_TRUE(fails([&] { CompiledGraph(runtime, stepping()).run(x, total); },
                    ErrorKind::invalid_argument, "\"total\" lies on another device"));
  runtime.copy(total[0], values);
  EXPECT_THAT(values, ElementsAre(7, 35));
}

}  // namespace
}  // namespace plait::kit
