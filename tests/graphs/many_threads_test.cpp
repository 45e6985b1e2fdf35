// Graphs on more threads than a test machine has cores.

#include <gmock/gmock.h>

#include <thread>

#include "tests/graphs/runs.hpp"

namespace plait::kit {
namespace {

constexpr int crowd = 64;

/// Kernels that depend on each other, with fewer points than threads and with thousands, and a
/// product whose parts are added atomically. Integers make any order give the same result.
Graph chain_of_kernels() {
  Graph graph;
  Tensor x = graph.input("x", DataType::int32, {"rows", 64});
  for (const std::int64_t rows : {1, 50, 3, 300, 1}) {
    graph.set_vector_tile({rows, 16});
    x = x * 3 + x.amax({0});
  }
  graph.output("y", x);
  graph.set_cube_tile({16, 16, 16});
  graph.set_split_k(true);
  graph.output("gram", x.transpose().matmul(x));
  return graph;
}

void check_on_a_crowd(const Runtime& runtime, const Team& team) {
  const Graph graph = chain_of_kernels();
  CompiledGraph alone(runtime, graph, {.threads = 1});
  CompiledGraph together(runtime, graph, {.threads = crowd, .team = team});
  EXPECT_THAT(together.graph().text(), testing::HasSubstr("atomic_add"));
  for (const std::int64_t rows : {4000, 1, 700}) {
    Buffers expected(graph, {{"rows", rows}});
    Buffers actual(graph, {{"rows", rows}});
    expected.run(alone);
    for (int run = 0; run < 4; ++run) ASSERT_TRUE(actual.run(together).agree_with(expected, 0));
  }
}

TEST(ManyThreads, OfTheDeviceGiveWhatOneDoes) {
  check_on_a_crowd(Runtime({.device_threads = crowd - 1}), {});
}

TEST(ManyThreads, OfATeamGiveWhatOneDoes) {
  check_on_a_crowd(Runtime({.device_threads = crowd - 1}),
                   [](const std::function<void(int)>& work) {
                     std::vector<std::jthread> others;
                     for (int member = 1; member < crowd; ++member)
                       others.emplace_back(work, member);
                     work(0);
                   });
}

}  // namespace
}  // namespace plait::kit
