#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "apps/kit/conformance/suites.hpp"
#include "interfaces/graph/shape.hpp"

namespace plait::kit {
namespace {

using Floats = std::vector<float>;
constexpr DataType fp32 = DataType::fp32;

struct Sample {
  const char* name;
  Tensor (*build)(Graph&);
};

Tensor input(Graph& graph, const Shape& shape, bool batched = false) {
  return graph.input(fmt::format("x{}", graph.inputs().size()), fp32, shape, {.batched = batched});
}

// Odd shapes, so that tiles have ragged edges.
constexpr std::array<Sample, 7> samples{{
    {"elementwise",
     [](Graph& graph) {
       const Tensor x = input(graph, {3, 37, 301});
       const Tensor y = input(graph, {37, 1});
       return (x.pow(2) + (-(-y)).exp()).sqrt() / (x.abs() + 1) +
              x.less(y).where(x * x.sigmoid(), x + x) + 0;
     }},
    {"scalar", [](Graph& graph) { return input(graph, {}).tanh() * 3; }},
    {"reductions",
     [](Graph& graph) {
       const Tensor x = input(graph, {5, 33, 129});
       return x.sum({1}).mean({0}) + x.amax({2}).sum();
     }},
    {"norms",
     [](Graph& graph) {
       const Tensor x = input(graph, {19, 70});
       const Tensor weight = input(graph, {70});
       return x.layer_norm(weight, weight * 2).softmax() + x.rms_norm(weight);
     }},
    {"matmuls",
     [](Graph& graph) {
       const Tensor x = input(graph, {2, 45, 131});
       const Tensor hidden = x.matmul(input(graph, {131, 67})).gelu();
       return hidden.matmul(input(graph, {29, 67}), {.transpose_right = true});
     }},
    {"moves",
     [](Graph& graph) {
       const Tensor x = input(graph, {12, 35});
       const Tensor turned = x.transpose().reshape({14, 30}).view({12, 9}, {1, 20});
       return graph.concat({x, turned}, 1).cast(DataType::fp64).cast(fp32);
     }},
    {"batches",
     [](Graph& graph) {
       const Tensor x = input(graph, {40, 50}, true);
       return x.matmul(input(graph, {50, 21})).relu().sum({0});
     }},
}};

Floats seeded(const Shape& shape, std::size_t seed) {
  Floats values(ir::volume_of(shape));
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<float>(((i * 73) + (seed * 29) + (i / 11)) % 129) / 64 - 1;
  return values;
}

void require_near(const Floats& got, const Floats& wanted, std::string_view graph) {
  float largest = 1;
  for (const float value : wanted) largest = std::max(largest, std::abs(value));
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (std::abs(got[i] - wanted[i]) <= 1e-4F * largest) continue;
    require(false, fmt::format("{} as element {} of the graph of {}, not {}", wanted[i], i, graph,
                               got[i]));
  }
}

void check_sample(const Runtime& runtime, const Sample& sample, const CompileOptions& how) {
  constexpr std::int64_t batch = 23;
  Graph graph;
  graph.output("y", sample.build(graph));
  const auto rows = graph.inputs()[0].batched ? std::optional(batch) : std::nullopt;
  std::vector<Floats> arrays;
  for (const Port& port : graph.inputs(rows)) arrays.push_back(seeded(port.shape, arrays.size()));
  const std::vector<ConstBuffer> inputs(arrays.begin(), arrays.end());
  Floats wanted(ir::volume_of(graph.outputs(rows)[0].shape));
  graph.interpret(inputs, std::array{Buffer(wanted)});
  CompiledGraph compiled(runtime, graph, how);
  for (int run = 0; run < 2; ++run) {
    Floats got(wanted.size(), NAN);
    compiled.run(inputs, std::array{Buffer(got)});
    require_near(got, wanted, sample.name);
  }
}

/// The default passes; and if `pass` is none of them, it too, once shapes are known.
CompileOptions with_pass(const RuntimeOptions& options, const std::string& pass) {
  std::vector<std::string> passes = default_passes(Runtime(options));
  if (std::ranges::count(passes, pass) == 0) passes.insert(passes.begin() + 1, pass);
  return {.passes = passes};
}

}  // namespace

void check_graphs(const RuntimeOptions& options, const CompileOptions& how) {
  const Runtime runtime(options);
  for (const Sample& sample : samples) check_sample(runtime, sample, how);
}

void check_graph_on_ranks(const RuntimeOptions& options, const CompileOptions& how) {
  Ranks{.runtime = options, .ranks = 2}.run([&](const Runtime& runtime, Communicator& world) {
    const Shape shape{9, 100};
    Graph graph;
    const Tensor x = input(graph, shape);
    graph.output("y", (x * 2).all_reduce() - x.relu().all_reduce());
    CompileOptions own = how;
    own.groups["world"] = &world;
    const std::array both{seeded(shape, 0), seeded(shape, 1)};
    Floats wanted(both[0].size());
    for (const Floats& values : both) {
      for (std::size_t i = 0; i < wanted.size(); ++i)
        wanted[i] += (2 * values[i]) - std::max(values[i], 0.0F);
    }
    Floats got(wanted.size());
    CompiledGraph(runtime, graph, own)
        .run(std::array{ConstBuffer(both[world.rank()])}, std::array{Buffer(got)});
    require_near(got, wanted, "all-reduces");
  });
}

Checks pass_suite(const RuntimeOptions& options, const std::string& name) {
  return {{"", "KeepsWhatGraphsCompute", [=] { check_graphs(options, with_pass(options, name)); }},
          {"", "KeepsWhatCollectivesCompute",
           [=] { check_graph_on_ranks(options, with_pass(options, name)); }}};
}

Checks strategy_suite(const RuntimeOptions& options, const std::string& name) {
  return {{"", "ItsTilesGiveTheRightValues", [=] { check_graphs(options, {.strategy = name}); }}};
}

}  // namespace plait::kit
