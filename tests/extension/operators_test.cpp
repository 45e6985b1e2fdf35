#include "tests/extension/extended.hpp"
#include "tests/support/scratch_folder.hpp"

namespace plait::kit {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class PluginOperators : public ScratchFolder {
 protected:
  PluginOperators() {
    const Tensor x = graph.input("x", DataType::fp32, {"steps", 1});
    const Tensor state = graph.state("h", DataType::fp32, {1, 1});
    const std::vector<Tensor> results = (x * 2).call("recurrence", {state}, {{"decay", 0.5}});
    graph.output("all", results[0] + state);
    graph.output("sum", results[1]);
  }

  const Runtime runtime{{.plugins = {example("recurrence")}}};
  Graph graph{runtime};
};

TEST_F(PluginOperators, HaveSeveralResultsWriteInPlaceAndSurviveFiles) {
  graph.save(folder / "graph.json");
  optimize(runtime, graph).save(folder / "lowered.bin");
  EXPECT_TRUE(fails([&] { Graph::load(folder / "graph.json"); }, ErrorKind::invalid_argument,
                    "\"recurrence\""));
  for (const char* device : {"cpu", "reference"}) {
    for (const Graph& one : {graph, Graph::load(folder / "graph.json", runtime),
                             Graph::load(folder / "lowered.bin")}) {
      const std::array x{1.0F, 3.0F};
      std::array h{4.0F};
      std::array<float, 2> all{};
      std::array<float, 1> sum{};
      CompiledGraph(runtime, one, {.device = device})
          .run(std::array{ConstBuffer(x)}, std::array<Buffer, 3>{h, all, sum});
      EXPECT_THAT(all, ElementsAre(4 + 8, 8 + 8));
      EXPECT_EQ(std::pair(h[0], sum[0]), std::pair(8.0F, 12.0F));
    }
  }
}

TEST_F(PluginOperators, RefuseBadCallsByName) {
  const Tensor x = graph.input("other", DataType::fp32, {1, 1});
  const auto is_refused = [&](const Tensor& state, const Attributes& attributes,
                              std::string_view cause) {
    return fails([&] { x.call("recurrence", {state}, attributes); }, ErrorKind::invalid_argument,
                 cause);
  };
  EXPECT_TRUE(is_refused(-x, {}, "decay"));
  EXPECT_TRUE(is_refused(-x, {{"decay", 1}, {"rate", 1}}, "rate"));
  EXPECT_TRUE(is_refused(x.sum(), {{"decay", 1}}, "recurrence: x must be"));
  EXPECT_TRUE(is_refused(x, {{"decay", 1}}, "declare a state"));
}

TEST(OperatorSuite, FindsAWrongLoweringARaceAndAMissingExample) {
  const auto objections = [](void (*spoil)(Operator&)) {
    return objections_to(with([spoil](Registry& parts) {
      Operator changed = *parts.operators()["softmax"];
      spoil(changed);
      parts.replace(changed);
    }));
  };
  EXPECT_EQ(objections([](Operator&) {}), "");
  EXPECT_THAT(objections([](Operator& one) { one.examples.clear(); }), HasSubstr("an example"));
  EXPECT_THAT(objections([](Operator& one) {
                one.lower = [](ir::Builder& build, const ir::Operation& call) {
                  build.give(call.output(), call.inputs[0]);
                };
              }),
              HasSubstr("AgreesWithItsReference: expected"));
  EXPECT_THAT(objections([](Operator& one) {
                one.lower = [](ir::Builder& build, const ir::Operation& call) {
                  build.kernel({2}, [&](const Sizes&) {
                    build.store(call.output(), build.load(call.inputs[0]));
                  });
                };
              }),
              HasSubstr("the point (1) of a grid writes"));
}

}  // namespace
}  // namespace plait::kit
