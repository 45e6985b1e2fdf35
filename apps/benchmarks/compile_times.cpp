// Times the compiler: on a transformer block, on attention of several lengths, and on more and more
// layers.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>

#include "plait/plait.hpp"

namespace {

using plait::DataType;
using plait::Graph;
using plait::Tensor;

/// As in GPT-2 and BERT: 8 sequences of 128 tokens, 768 wide, with 12 heads.
Graph transformer_block() {
  constexpr std::int64_t tokens = 128;
  constexpr std::int64_t width = 768;
  constexpr std::int64_t heads = 12;
  Graph graph;
  int weights = 0;
  const auto weight = [&](const plait::Shape& shape) {
    return graph.input(std::to_string(weights++), DataType::fp32, shape);
  };
  const auto norm = [&](const Tensor& x) { return x.layer_norm(weight({width}), weight({width})); };
  const auto linear = [&](const Tensor& x, std::int64_t to) {
    return x.matmul(weight({x.shape().back(), to})) + weight({to});
  };
  const auto by_head = [&](const Tensor& x) {
    return linear(x, width).reshape({-1, tokens, heads, width / heads}).transpose({0, 2, 1, 3});
  };

  const Tensor x =
      graph.input("x", DataType::fp32, {8, tokens, width}, {.batched = true}).reshape({-1, width});
  const Tensor normed = norm(x);
  const Tensor attention =
      (by_head(normed).matmul(by_head(normed), {.transpose_right = true}) * 0.125).softmax();
  const Tensor mixed =
      x +
      linear(attention.matmul(by_head(normed)).transpose({0, 2, 1, 3}).reshape({-1, width}), width);
  graph.output("y", mixed + linear(linear(norm(mixed), 4 * width).gelu(), width));
  return graph;
}

Graph attention(const plait::Size& tokens) {
  Graph graph;
  const auto input = [&](const char* name) {
    return graph.input(name, DataType::fp32, {32, tokens, 64});
  };
  const Tensor q = input("q");
  const Tensor weights = q.matmul(input("k"), {.transpose_right = true}).softmax();
  graph.output("y", weights.matmul(input("v")));
  return graph;
}

Graph stack_of_layers(int layers) {
  Graph graph;
  Tensor x = graph.input("x", DataType::fp32, {128, 128});
  const Tensor weights = graph.input("weights", DataType::fp32, {128, 128});
  for (int layer = 0; layer < layers; ++layer) x = (x.matmul(weights) + x).tanh();
  graph.output("y", x);
  return graph;
}

void report(const plait::Runtime& runtime, const std::string& name, const Graph& graph) {
  std::vector<double> samples;
  std::ptrdiff_t operations = 0;
  for (int round = 0; round < 5; ++round) {
    const auto start = std::chrono::steady_clock::now();
    const plait::CompiledGraph compiled(runtime, graph);
    samples.push_back(
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
            .count());
    if (round > 0) continue;
    const std::string text = compiled.graph().text();
    for (std::size_t at = text.find(" = "); at != std::string::npos; at = text.find(" = ", at + 1))
      ++operations;
  }
  std::ranges::sort(samples);
  std::printf("| %s | %td | %.1f |\n", name.c_str(), operations, samples[2]);
}

}  // namespace

int main() {
  const plait::Runtime runtime;
  std::puts(
      "Table: Compiling a graph, with all passes\n\n| graph | operations that run | ms "
      "|\n|---|---|---|");
  report(runtime, "a transformer block", transformer_block());
  for (const plait::Size& tokens : plait::Sizes{512, 8192, "any"})
    report(runtime, "attention (tokens: " + tokens.text() + ")", attention(tokens));
  for (const int layers : {20, 200, 2000})
    report(runtime, std::to_string(layers) + " small layers", stack_of_layers(layers));
}
