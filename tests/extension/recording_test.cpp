#include <nlohmann/json.hpp>
#include <set>

#include "apps/kit/replay.hpp"
#include "apps/library/parts.hpp"
#include "interfaces/host/actor_names.hpp"
#include "platform/os/read_file.hpp"
#include "tests/extension/extended.hpp"
#include "tests/support/dice.hpp"
#include "tests/support/scratch_folder.hpp"

namespace plait::kit {
namespace {

using nlohmann::json;
using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

class Recordings : public ScratchFolder {
 protected:
  /// Collectives, a stream and a graph, on two ranks that share the runtime.
  Recording record_a_job(RuntimeOptions options = {}, const CommunicatorOptions& how = {}) {
    options.record = folder / "run";
    std::filesystem::remove(options.record);
    const Ranks job{.runtime = options, .communicator = how, .ranks = 2, .shares_a_runtime = true};
    job.run([&](const Runtime& runtime, Communicator& world) {
      Stream stream(runtime);
      std::vector<float> values(100);
      world.all_reduce(values, values, Op::sum, stream).wait();
      world.broadcast(values, 1);
      Graph graph;
      graph.output("y", graph.input("x", DataType::fp32, {300, 5000}).pow(2));
      const CompiledGraph compiled(runtime, graph);
    });
    return Recording::load(folder / "run");
  }

  static std::string version_1() {
    return read_file(variable("PLAIT_RECORDINGS").value() + "/version1.messages", 1 << 20);
  }
};

TEST_F(Recordings, HoldEveryComponentsMessagesButNoSecret) {
  std::string token;
  {
    const Runtime runtime({.record = folder / "run"});
    token = runtime.create_root_token();
    Communicator::from_token(runtime, token, 0, 1).barrier();
  }
  EXPECT_THAT(read_file(folder / "run", 1 << 20),
              testing::Not(HasSubstr(token.substr(token.size() - 16))));

  std::set<std::string> receivers;
  const json all = json::parse(record_a_job().json());
  for (const json& message : all.at("messages")) {
    if (message.at("kind") == "request") receivers.insert(message.at("to"));
    if (message.at("type") != "HostStore") continue;
    EXPECT_THAT(message.at("content").at("secret"), testing::MatchesRegex("0+"));
  }
  EXPECT_THAT(receivers, testing::SizeIs(7));
}

TEST_F(Recordings, ReplayWithNoDifferenceOnTheRecordedComponents) {
  const Recording recording = record_a_job();
  for (const std::string_view component :
       {actors::topology_matcher, actors::collective_planner, actors::stream_manager,
        actors::dispatcher, actors::tiling_service, actors::graph_optimizer}) {
    const Replay result = replay(recording, component, parts_for({}));
    EXPECT_THAT(result.differences, IsEmpty()) << component;
    EXPECT_GE(result.compared, 2) << component;
    EXPECT_EQ(result.skipped, 0) << component;
  }
}

TEST_F(Recordings, ReplayWithAndWithoutAnActorInFrontOfTheComponent) {
  for (const std::string_view component : {actors::dispatcher, actors::graph_optimizer}) {
    std::atomic<int> requests = 0;
    const RuntimeOptions spied = with([&](Registry& parts) { spy_on(parts, component, requests); });
    EXPECT_THAT(replay(record_a_job(), component, parts_for(spied)).differences, IsEmpty());
    EXPECT_GT(requests, 0);
    EXPECT_THAT(replay(record_a_job(spied), component, parts_for({})).differences, IsEmpty());
  }
}

TEST_F(Recordings, OfALossyAlgorithmReplayToo) {
  const RuntimeOptions options{.plugins = {example("half_ring")}};
  const Recording recording = record_a_job(options, {.algorithm = "half_ring"});
  for (const std::string_view component : {actors::dispatcher, actors::collective_planner})
    EXPECT_THAT(replay(recording, component, parts_for(options)).differences, IsEmpty());
}

TEST_F(Recordings, ShowWhereAReplacementDiffers) {
  const Recording recording = record_a_job();
  EXPECT_THAT(
      replay(recording, actors::tiling_service, parts_for({.plugins = {example("fixed_tiles")}}))
          .differences,
      Contains(HasSubstr("Tile: /tilings/0/")));
  const auto relabel =
      +[](ir::Graph& graph, const PassContext&) { graph.operations.at(0).label = "mine"; };
  const Registry parts = parts_for(
      with([&](Registry& own) { own.replace(Pass{.name = "buffer_reuse", .run = relabel}); }));
  EXPECT_THAT(replay(recording, actors::graph_optimizer, parts).differences,
              Contains(HasSubstr("Optimize: /graph was \"graph #")));
}

TEST_F(Recordings, OfEachRuntimeGoToAFileOfTheirOwn) {
  const RuntimeOptions options{.record = file_with("run", version_1())};
  {
    const Runtime first(options);
    const Runtime second(options);
    const std::array streams{Stream(first), Stream(second), Stream(second)};
  }
  file_with("run-3", "no recording");
  const Stream stream{Runtime(options)};
  for (const auto& [name, messages] : {std::pair{"run", 2}, {"run-2", 4}, {"run-4", 2}})
    EXPECT_THAT(Recording::load(folder / name).messages, testing::SizeIs(messages)) << name;
  EXPECT_EQ(read_file(folder / "run-3", 100), "no recording");
}

TEST_F(Recordings, ThatCannotBeWrittenFailAtTheStart) {
  EXPECT_TRUE(fails([&] { Runtime({.record = folder / "no" / "run"}); }, ErrorKind::system,
                    "cannot record to"));
}

TEST_F(Recordings, OfVersion1OpenWhole) {
  const std::string expected =
      read_file(variable("PLAIT_RECORDINGS").value() + "/version1.json", 1 << 20);
  EXPECT_EQ(json::parse(Recording::load(file_with("run", version_1())).json()),
            json::parse(expected));
  const auto replayed =
      replay(Recording::load(folder / "run"), actors::graph_optimizer, parts_for({}));
  EXPECT_GT(replayed.compared, 0);
  EXPECT_THAT(replayed.differences, IsEmpty());
}

TEST_F(Recordings, ThatAreCutShortKeepTheirWholeMessages) {
  const std::string bytes = version_1();
  const Recording whole = Recording::load(file_with("run", bytes));
  EXPECT_FALSE(whole.is_cut_short);
  for (const std::size_t lost : {1, 8, 21}) {
    const Recording cut = Recording::load(file_with("run", bytes.substr(0, bytes.size() - lost)));
    EXPECT_TRUE(cut.is_cut_short);
    EXPECT_EQ(cut.messages.size(), whole.messages.size() - 1);
  }
}

TEST_F(Recordings, OfAnotherKindAreRefused) {
  const auto refuses = [&](const std::string& bytes, std::string_view cause) {
    return fails([&] { Recording::load(file_with("run", bytes)); }, ErrorKind::invalid_argument,
                 cause);
  };
  EXPECT_TRUE(refuses("", "no recording"));
  EXPECT_TRUE(refuses("{\"messages\": []}", "no recording"));
  EXPECT_TRUE(refuses("plait messages2\n", "later version"));
}

TEST_F(Recordings, ThatAreDamagedAreReadOrRefused) {
  const std::string whole = version_1();
  int refused = 0;
  for (std::uint32_t seed = 0; seed < 300; ++seed) {
    Dice dice(seed);
    std::string bytes = whole;
    for (int i = 0; i < 4; ++i)
      bytes[16 + dice.below(bytes.size() - 16)] = static_cast<char>(dice.below(256));
    try {
      EXPECT_TRUE(json::accept(Recording::load(file_with("run", bytes)).json())) << seed;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("is damaged")) << seed;
      ++refused;
    }
  }
  EXPECT_GT(refused, 30);
}

}  // namespace
}  // namespace plait::kit
