// Tests of fixed_tiles.cpp, which is linked in, with each tool of the kit.

#include <plait/kit.hpp>

namespace {

using namespace std::chrono_literals;
using namespace plait;

RuntimeOptions with_fixed_tiles() { return {.extensions = {extension(plait_plugin)}}; }

// What every tiling service must do.
const bool conforms = kit::add_tests(kit::conformance_checks(with_fixed_tiles()));

class FixedTiles : public kit::ComponentTest {
 public:
  FixedTiles() { parts = parts_for(with_fixed_tiles()); }
};

TEST_F(FixedTiles, CutsAMatmulIntoCubes) {
  start(actors::tiling_service);
  const TilingQuestion question{.kind = TilingQuestion::Kind::matmul,
                                .shapes = {{500, 40}, {40, 300}}};
  const kit::Answer answer = ask(Payload::make<schema::Tile>([&](auto request) {
    encode(ChipProfile{}, "", {&question, 1}, request);
  }));
  EXPECT_EQ(decode(answer.get().as<schema::Tile::Reply>().getTilings()[0]).tile,
            Shape({1, 96, 40, 96}));
}

TEST_F(FixedTiles, TheOptimizerGivesUpOnASilentTilingService) {
  mock(actors::tiling_service).hold<schema::FindProfile>();
  const Handle graph = start(actors::graph_optimizer).handles.put(std::make_shared<ir::Graph>());
  const kit::Answer answer =
      ask(Payload::make<schema::Optimize>([&](auto request) { request.setGraph(graph); }));
  EXPECT_FALSE(answer.given());
  scheduler.advance(2min);
  EXPECT_TRUE(kit::failed(answer, ErrorKind::timeout, "tiling_service"));
}

TEST_F(FixedTiles, AnswersARecordedCompileWithOtherTiles) {
  const std::string file = testing::TempDir() + "fixed_tiles_" + std::to_string(getpid());
  Graph graph;
  graph.output("y", graph.input("x", DataType::fp32, {300, 5000}).relu());
  optimize(Runtime({.record = file}), graph);
  const Recording recording = Recording::load(file);
  std::filesystem::remove(file);

  EXPECT_THAT(kit::replay(recording, actors::tiling_service, parts_for({})).differences,
              testing::IsEmpty());
  EXPECT_THAT(kit::replay(recording, actors::tiling_service, parts).differences,
              testing::Contains(testing::HasSubstr("Tile: /tilings/0")));
}

}  // namespace
