#include "components/graph_optimizer/graph_optimizer.hpp"

#include "apps/kit/component_test.hpp"
#include "interfaces/graph/tiling_encoding.hpp"
#include "interfaces/host/actor_names.hpp"
#include "interfaces/schemas/graph_optimizer.capnp.h"
#include "tests/components/passes/fragment.hpp"

namespace plait::kit {
namespace {

class GraphOptimizerTest : public ComponentTest {
 public:
  GraphOptimizerTest() {
    mock(actors::tiling_service)
        .answer<schema::FindProfile>([](auto /*request*/, const Responder& responder) {
          responder.reply<schema::FindProfile::Reply>(
              [](auto reply) { encode(small_chip(), reply.initProfile()); });
        });
    mock(actors::tiling_service)
        .answer<schema::Tile>([this](auto request, const Responder& responder) {
          responder.reply<schema::Tile::Reply>([&](auto reply) {
            if (request.getQuestions().size() > 0)
              encode(Tiling{.shape = {100}, .tile = {tile}}, reply.initTilings(1)[0]);
          });
        });
    start_own(add_graph_optimizer);
  }

  static ChipProfile small_chip() { return {"toy", 1, 1, {0, 400}}; }

  /// Of the exponential of 100 fp32.
  Answer optimize(const std::vector<std::string>& passes) {
    Fragment fragment;
    fragment.type = DataType::fp32;
    fragment.add({.inputs = {fragment.input({100})}, .function = Elementwise::exp},
                 fragment.output({100}));
    return ask(Payload::make<schema::Optimize>([&](auto request) {
      request.setGraph(node().handles.put(std::make_shared<ir::Graph>(fragment.graph)));
      auto names = request.initPasses(passes.size());
      for (unsigned i = 0; i < passes.size(); ++i) names.set(i, passes[i]);
    }));
  }

  std::int64_t tile = 30;
};

TEST_F(GraphOptimizerTest, RunsThePassesGivenWithTheTilingServicesTiles) {
  const auto graph = node().handles.take<ir::Graph>(
      optimize({"expansion", "memory_spaces"}).get().as<schema::Optimize::Reply>().getGraph());
  std::vector<ir::Kind> kinds;
  std::ranges::transform(graph->operations, std::back_inserter(kinds), &ir::Operation::kind);
  using enum ir::Kind;
  ASSERT_THAT(kinds, testing::ElementsAre(kernel, copy_in, map, copy_out, end));
  EXPECT_EQ(graph->operations[0].sizes, Sizes{4});
  const ir::Form tile_form = graph->form_of(graph->operations[2].output());
  EXPECT_EQ(tile_form.shape, Sizes{30});
  EXPECT_EQ(tile_form.valid, Sizes{100 - (30 * ir::index_numbered(0))});
}

TEST_F(GraphOptimizerTest, ATileThatDoesNotFitIsRefusedWithItsBufferAndBothSizes) {
  tile = 51;
  EXPECT_TRUE(failed(optimize({"expansion", "memory_spaces"}), ErrorKind::invalid_argument,
                     "UB needs 408 bytes, but has 400"));
}

TEST_F(GraphOptimizerTest, AnUnknownPassIsRefusedWithTheKnownOnesAndLeavesNoHandle) {
  EXPECT_TRUE(failed(optimize({"fusion", "magic"}), ErrorKind::invalid_argument,
                     "\"magic\"; choose from all_reduce_fusion, atomic_lowering"));
  EXPECT_EQ(node().handles.size(), 0);
}

}  // namespace
}  // namespace plait::kit
