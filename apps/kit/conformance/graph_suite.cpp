#include <fmt/format.h>

#include <algorithm>

#include "apps/kit/conformance/port_values.hpp"
#include "apps/kit/conformance/suites.hpp"
#include "interfaces/graph/operator.hpp"

namespace plait::kit {
namespace {

constexpr DataType fp32 = DataType::fp32;

struct Sample {
  const char* name;
  Tensor (*build)(Graph&);
};

Tensor input(Graph& graph, const Sizes& shape, bool batched = false) {
  return graph.input(fmt::format("x{}", graph.inputs().size()), fp32, shape, {.batched = batched});
}

// Odd shapes, so that tiles have ragged edges.
constexpr std::array<Sample, 8> samples{{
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
    {"named sizes",
     [](Graph& graph) {
       const Tensor x = input(graph, {3, "tokens", 20});
       const Tensor keys = input(graph, {3, "past", 20});
       return x.matmul(keys, {.transpose_right = true}).softmax().matmul(keys).sum({1});
     }},
}};

void check_sample(const Runtime& runtime, const Sample& sample, const CompileOptions& how) {
  Graph graph;
  graph.output("y", sample.build(graph));
  require_runs_as_interpreted(runtime, graph, how, fmt::format("the graph of {}", sample.name));
}

/// The default passes; and if `pass` is none of them, it too, once shapes are known.
CompileOptions with_pass(const RuntimeOptions& options, const std::string& pass) {
  std::vector<std::string> passes = default_passes(Runtime(options));
  if (std::ranges::count(passes, pass) == 0) passes.insert(passes.begin() + 1, pass);
  return {.passes = passes};
}

}  // namespace

void check_examples(const RuntimeOptions& options, const Operator& checked, const char* device) {
  require(!checked.examples.empty(), "the operator to have an example");
  const Runtime runtime(options);
  for (std::size_t number = 0; const Operator::Example& example : checked.examples) {
    Graph graph(runtime);
    std::vector<Tensor> inputs;
    for (const ir::Form& form : example.inputs) {
      const std::string name = fmt::format("x{}", inputs.size());
      inputs.push_back(
          std::ranges::count(checked.writes, inputs.size()) > 0
              ? graph.state(name, form.type, form.shape)
              : graph.input(name, form.type, form.shape, {.batched = !form.valid.empty()}));
    }
    require(!inputs.empty(), "an example to have inputs");
    for (const Tensor& result :
         inputs[0].call(checked.name, {inputs.begin() + 1, inputs.end()}, example.attributes))
      graph.output(fmt::format("y{}", graph.outputs().size()), result);
    require_runs_as_interpreted(runtime, graph, {.device = device},
                                fmt::format("example {}", number++));
  }
}

void check_graphs(const RuntimeOptions& options, const CompileOptions& how) {
  const Runtime runtime(options);
  for (const Sample& sample : samples) check_sample(runtime, sample, how);
}

void check_graph_on_ranks(const RuntimeOptions& options, const CompileOptions& how) {
  Ranks{.runtime = options, .ranks = 2}.run([&](const Runtime& runtime, Communicator& world) {
    const auto sum_of = [](const Tensor& x, const Tensor& y) {
      return (x + y) * 2 - (x.relu() + y.relu());
    };
    Graph plain;
    Graph graph;
    for (Graph* one : {&plain, &graph}) {
      const std::array both{input(*one, {9, 100}), input(*one, {9, 100})};
      const Tensor& own = both.at(world.rank());
      one->output("y", one == &plain ? sum_of(both[0], both[1])
                                     : (own * 2).all_reduce() - own.relu().all_reduce());
    }
    PortValues wanted(plain);
    plain.interpret(wanted.inputs, wanted.outputs);
    CompileOptions options_here = how;
    options_here.groups["world"] = &world;
    PortValues got(graph);
    CompiledGraph(runtime, graph, options_here).run(got.inputs, got.outputs);
    got.require_near(wanted, "the graph of all-reduces");
  });
}

Checks pass_suite(const RuntimeOptions& options, const std::string& name) {
  return {{"", "KeepsWhatGraphsCompute", [=] { check_graphs(options, with_pass(options, name)); }},
          {"", "KeepsWhatCollectivesCompute",
           [=] { check_graph_on_ranks(options, with_pass(options, name)); }}};
}

Checks operator_suite(const RuntimeOptions& options, const Registry& parts,
                      const std::string& name) {
  const auto checked = parts.operators()[name];
  return {
      {"", "ItsLoweringAgreesWithItsReference", [=] { check_examples(options, *checked, "cpu"); }},
      {"", "ItsKernelsNeitherRaceNorReadWhatIsUnwritten",
       [=] { check_examples(options, *checked, "reference"); }}};
}

Checks strategy_suite(const RuntimeOptions& options, const std::string& name) {
  return {{"", "ItsTilesGiveTheRightValues", [=] { check_graphs(options, {.strategy = name}); }}};
}

}  // namespace plait::kit
