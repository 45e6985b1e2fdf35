#include <array>
#include <cstdio>

#include "plait/plait.hpp"

int main() {
  plait::Graph graph;
  const plait::Tensor x = graph.input("x", plait::DataType::fp32, {64, 2}, {.batched = true});
  const std::array weights{1.0F, -1.0F, 0.0F, 2.0F};
  graph.output("y", (x.matmul(graph.constant(weights, {2, 2})) + 1).relu().softmax());

  plait::CompiledGraph compiled(plait::Runtime(), graph);
  const std::array row{1.0F, 1.0F};  // A batch of one, where up to 64 would do.
  std::array<float, 2> y{};
  compiled.run(std::array{plait::ConstBuffer(row)}, std::array{plait::Buffer(y)});
  std::printf("%.2f %.2f\n", y[0], y[1]);
}
