// Plugins, and parts other than algorithms: components, passes, strategies and links.

#include <atomic>

#include "apps/library/parts.hpp"
#include "plait/actor.hpp"
#include "tests/extension/extended.hpp"

namespace plait::kit {
namespace {

using testing::HasSubstr;
using testing::Not;

testing::AssertionResult is_refused(const RuntimeOptions& options, std::string_view cause) {
  return fails([&] { Runtime{options}; }, ErrorKind::invalid_argument, cause);
}

Graph gated_graph() {
  Graph graph;
  const Tensor x = graph.input("x", DataType::fp32, {64, 64});
  graph.output("y", x.sigmoid() * x);
  return graph;
}

TEST(Plugins, OfAnotherInterfaceVersionAreRefused) {
  EXPECT_TRUE(is_refused(
      {.plugins = {variable("PLAIT_STALE_PLUGIN").value()}},
      "built for the interface version 0123456789ab, but this Plait has " PLAIT_INTERFACE_VERSION));
  EXPECT_TRUE(is_refused({.extensions = {{"older", [](Registry&) { FAIL(); }}}}, "version older"));
}

TEST(Plugins, ThatAreNoneAreRefused) {
  EXPECT_TRUE(is_refused({.plugins = {"no/such.so"}}, "\"no/such.so\": No such file"));
  EXPECT_TRUE(is_refused({.plugins = {variable("PLAIT_RECORDINGS").value()}}, "cannot load"));
  EXPECT_TRUE(is_refused({.plugins = {variable("PLAIT_LIBRARY").value()}}, "no PLAIT_PLUGIN"));
}

TEST(Plugins, CountOnceHoweverOftenTheyAreNamed) {
  const std::string path = example("silu_pass");
  EXPECT_THAT(parts_for({.plugins = {path, "/." + path}}).origins(), testing::SizeIs(1));
}

TEST(Plugins, ThatMisuseTheRegistryAreNamed) {
  const auto run = +[](ir::Graph&, const PassContext&) {};
  const auto refuses = [](const Pass& pass, std::string_view cause) {
    return is_refused(with([&](Registry& parts) { parts.add(pass); }), cause);
  };
  EXPECT_TRUE(
      refuses({.name = "Fusion", .run = run}, "host: the pass \"Fusion\" is already there"));
  EXPECT_TRUE(refuses({.name = "a,b", .run = run}, "letters, digits"));
  EXPECT_TRUE(refuses({.name = "idle"}, "a function to run"));
  EXPECT_TRUE(refuses({.name = "late", .run = run, .after = "fuson"}, "unknown pass \"fuson\""));
}

TEST(Components, EachCanBeReplaced) {
  const Registry own = parts_for({});
  ASSERT_THAT(own.actors().labels(), testing::SizeIs(7));
  for (const Label& component : own.actors().labels()) {
    std::atomic<int> requests = 0;
    EXPECT_EQ(
        objections_to(with([&](Registry& parts) { spy_on(parts, component.name, requests); })), "")
        << component.name;
    EXPECT_GT(requests, 0) << component.name;
  }
}

TEST(Components, ThatAnswerNothingFailTheirSuite) {
  const Registry own = parts_for({});
  for (const Label& component : own.actors().labels()) {
    const auto mute = [](Context& /*context*/) { return std::make_unique<Actor>(); };
    EXPECT_THAT(objections_to(with([&](Registry& parts) { parts.replace(component.name, mute); })),
                HasSubstr(component.name + " does not answer"));
  }
}

/// Answers every request with a plan that swaps two ranks' data.
std::unique_ptr<Actor> make_swapping_planner(Context& context) {
  context.answer<schema::CheckSetting>(
      [](auto /*request*/, const Responder& responder) { responder.done(); });
  context.answer<schema::PlanCollective>([](auto request, const Responder& responder) {
    const Operand input{Operand::Kind::input};
    const Operand output{Operand::Kind::output};
    const Operand peer{Operand::Kind::link, request.getRank() == 0 ? 1U : 0U};
    const Plan plan{.algorithm = "swap",
                    .segment_bytes = request.getSetting().getFrameBytes(),
                    .tasks = {{{input}, {peer}, input}, {{peer}, {output}, output}}};
    responder.reply<schema::PlanCollective::Reply>([&](auto reply) {
      encode(plan, reply.initPlan());
      reply.setMostBytes(UINT64_MAX);
    });
  });
  return std::make_unique<Actor>();
}

TEST(Components, AReplacedPlannerDecidesWhatRuns) {
  const auto swap = [](Registry& parts) {
    parts.replace(actors::collective_planner, make_swapping_planner);
  };
  Ranks{.runtime = with(swap), .ranks = 2}.run([](const Runtime& /*runtime*/, Communicator& world) {
    const std::array input{10 + world.rank(), 20 + world.rank()};
    std::array<int, 2> output{};
    world.all_reduce(input, output);
    EXPECT_THAT(output, testing::ElementsAre(11 - world.rank(), 21 - world.rank()));
    EXPECT_EQ(world.last_algorithm(), "swap");
  });
}

TEST(Passes, ThatAreAddedRunAfterTheOneTheyName) {
  const Runtime runtime({.plugins = {example("silu_pass")}});
  EXPECT_EQ(default_passes(runtime).at(1), "silu");
  EXPECT_THAT(optimize(runtime, gated_graph()).text(), Not(HasSubstr("sigmoid")));
  EXPECT_THAT(optimize(runtime, gated_graph(), {.passes = default_passes(Runtime())}).text(),
              HasSubstr("sigmoid"));
}

TEST(Passes, ThatAreReplacedKeepTheirPlace) {
  const auto refuse =
      +[](ir::Graph&, const PassContext&) { throw std::runtime_error("not today"); };
  const Runtime runtime(
      with([&](Registry& parts) { parts.replace(Pass{.name = "fusion", .run = refuse}); }));
  EXPECT_EQ(default_passes(runtime), default_passes(Runtime()));
  EXPECT_TRUE(fails([&] { optimize(runtime, gated_graph()); }, ErrorKind::internal,
                    "the pass fusion: not today"));
}

TEST(Passes, ThatBreakTheGraphAreNamed) {
  const auto vandal =
      +[](ir::Graph& graph, const PassContext&) { graph.operations[0].inputs[0] = 999; };
  const Runtime runtime(with([&](Registry& parts) {
    parts.add(Pass{.name = "vandal", .run = vandal, .after = "dead_code"});
  }));
  EXPECT_TRUE(fails([&] { optimize(runtime, gated_graph()); }, ErrorKind::internal,
                    "the pass vandal has broken"));
}

TEST(Passes, ThatChangeValuesFailTheirSuite) {
  const auto flip = +[](ir::Graph& graph, const PassContext&) {
    for (ir::Operation& operation : graph.operations) {
      if (operation.kind == ir::Kind::map && operation.function == Elementwise::add)
        operation.function = Elementwise::sub;
    }
  };
  EXPECT_THAT(
      objections_to(with([&](Registry& parts) { parts.add(Pass{.name = "flip", .run = flip}); })),
      HasSubstr("of the graph of elementwise"));
}

TEST(Strategies, ThatAreAddedChooseTheTiles) {
  const auto small = [](TilingQuestion question, const ChipProfile&,
                        const TilingStrategy::Usual& usual) {
    question.tile = question.kind == TilingQuestion::Kind::matmul ? Shape{8, 16, 24} : Shape{4, 32};
    return usual(question);
  };
  const RuntimeOptions options = with([&](Registry& parts) {
    parts.add(TilingStrategy{"small", small});
  });
  EXPECT_THAT(optimize(Runtime(options), gated_graph(), {.strategy = "small"}).text(),
              HasSubstr("kernel $0 < 16, $1 < 2"));
  EXPECT_EQ(objections_to(options), "");
}

TEST(Strategies, WhoseTilesDoNotFitAreNamed) {
  const auto half = [](const auto& question, const ChipProfile&,
                       const TilingStrategy::Usual& usual) {
    Tiling tiling = usual(question);
    tiling.shape.back() /= 2;
    return tiling;
  };
  const Runtime runtime(with([&](Registry& parts) {
    parts.replace(TilingStrategy{"host", half});
  }));
  EXPECT_TRUE(fails([&] { optimize(runtime, gated_graph()); }, ErrorKind::internal,
                    "the strategy \"host\" gives"));
}

using OnBegin = std::function<void(const LinkShape&)>;

/// Another kind's links, which are reported as they begin.
LinkType watched(const LinkType& inner, const std::string& name, const OnBegin& on_begin) {
  struct Driver final : LinkDriver {
    Driver(std::unique_ptr<LinkDriver> other, OnBegin report)
        : inner(std::move(other)), on_begin(std::move(report)) {}
    std::unique_ptr<LinkEnd> begin(const LinkShape& shape) override {
      on_begin(shape);
      return inner->begin(shape);
    }
    std::unique_ptr<LinkDriver> inner;
    OnBegin on_begin;
  };
  return {name, inner.like, [make = inner.make_driver, on_begin](const LinkServices& services) {
            return std::make_unique<Driver>(make(services), on_begin);
          }};
}

LinkType counted(const LinkType& inner, const std::string& name, std::atomic<int>& ends) {
  return watched(inner, name, [&ends](const LinkShape& /*shape*/) { ++ends; });
}

TEST(Links, AreToldTheTrafficClassAndTheServiceLevel) {
  std::atomic<int> marked = 0;
  const OnBegin check = [&](const LinkShape& shape) {
    if (shape.quality.traffic_class == 106 && shape.quality.service_level == 3) ++marked;
  };
  check_collectives(
      {.runtime = with(
           [&](Registry& parts) { parts.add(watched(*parts.links()["tcp"], "pigeon", check)); }),
       .communicator = {.transport = "pigeon", .rdma_traffic_class = 106, .rdma_service_level = 3},
       .ranks = 2});
  EXPECT_GE(marked, 2);
}

TEST(Links, ThatAreAddedServeWhereTheTransportNamesThem) {
  for (const char* like : {"shm", "tcp"}) {
    std::atomic<int> ends = 0;
    const RuntimeOptions options =
        with([&](Registry& parts) { parts.add(counted(*parts.links()[like], "pigeon", ends)); });
    check_collectives({.runtime = options, .communicator = {.transport = like}, .ranks = 2});
    EXPECT_EQ(ends, 0);
    check_collectives({.runtime = options, .communicator = {.transport = "Pigeon"}, .ranks = 2});
    EXPECT_GE(ends, 2);
    EXPECT_EQ(objections_to(options), "");
  }
}

TEST(Links, ThatAreReplacedServeInTheFormerOnesPlace) {
  std::atomic<int> ends = 0;
  check_collectives(
      {with([&](Registry& parts) { parts.replace(counted(*parts.links()["shm"], "shm", ends)); })});
  EXPECT_GE(ends, 6);
}

}  // namespace
}  // namespace plait::kit
