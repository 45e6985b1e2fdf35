#include "platform/formats/graph_file.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "apps/kit/expectations.hpp"
#include "apps/library/graph/graph_state.hpp"
#include "platform/os/read_file.hpp"
#include "tests/support/scratch_folder.hpp"

namespace plait {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

const fs::path fixtures = PLAIT_GRAPHS;

std::string bytes_in(const fs::path& path) { return read_file(path, 1U << 20U); }

class GraphFile : public ScratchFolder {
 protected:
  void expect_refused(const std::string& content, const std::string& cause) const {
    const fs::path path = file_with("bad graph", content);
    EXPECT_THAT([&] { Graph::load(path); }, testing::ThrowsMessage<Error>(testing::AllOf(
                                                HasSubstr(path.string()), HasSubstr(cause))))
        << content.substr(0, 300);
  }
};

std::string json_of(const std::string& storages, const std::string& operations = "",
                    const std::string& more = "") {
  return fmt::format(R"({{"version": 1, "storages": [{}], "operations": [{}]{}}})", storages,
                     operations, more);
}

const std::string x_and_y = R"({"name": "x", "role": "input", "type": "fp32", "shape": [4]},
                               {"name": "y", "role": "output", "type": "fp32", "shape": [4]})";

// Never rewrite these files: they are what users have.
TEST_F(GraphFile, OfVersion1StillOpensAndComputes) {
  for (const char* name : {"version1.json", "version1.plait"}) {
    const Graph graph = Graph::load(fixtures / name);
    const std::vector<float> x{1, 0, 2, 1};
    std::vector<float> y(6);
    std::vector<float> total(6, 10);
    std::vector<std::int32_t> row(3);
    CompiledGraph(Runtime(), graph)
        .run(std::array{ConstBuffer(x)}, std::array<Buffer, 3>{y, total, row});
    EXPECT_THAT(y, ElementsAre(2, 0, 3.5, 5, 0, 0)) << name;
    EXPECT_THAT(total, ElementsAre(10, 10, 10, 15, 10, 13.5)) << name;
    EXPECT_THAT(row, ElementsAre(2, 4, -6)) << name;
  }
}

// The first release wrote these, from `version1_layer.json`, and its values too.
TEST_F(GraphFile, OfVersion1ThatIsTiledStillGivesItsValues) {
  const std::vector<std::int32_t> expected{-7, 64, 124, 76, 10,  -13, 19,  88, 156,
                                           13, 25, -27, 38, 172, 7,   104, 30, -40,
                                           49, 9,  89,  65, 25,  -52, 18};
  for (const char* name : {"version1_layer.json", "version1_host.plait", "version1_chip.json",
                           "version1_expanded.plait"}) {
    const Graph graph = Graph::load(fixtures / name);
    graph.save(folder / "again.json");
    std::vector<float> x(5 * 6);
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i % 7) - 3;
    for (const Graph& one : {graph, Graph::load(folder / "again.json")}) {
      for (const char* device : {"cpu", "reference"}) {
        std::vector<std::int32_t> y(expected.size());
        CompiledGraph(Runtime(), one, {.device = device})
            .run(std::array{ConstBuffer(x)}, std::array{Buffer(y)});
        EXPECT_EQ(y, expected) << name << " on " << device;
      }
    }
  }
}

TEST_F(GraphFile, AsJsonHasSizesAmongNumbers) {
  const std::string text = R"({
  "version": 2,
  "storages": [
    {"name": "x", "role": "input", "type": "int32", "shape": ["2*n", 3]},
    {"name": "y", "role": "output", "type": "int32", "shape": ["n", 3]}
  ],
  "operations": [
    {"op": "view", "inputs": [0], "outputs": [1], "offset": ["n", 0]}
  ]
}
)";
  EXPECT_EQ(format_graph(parse_graph(text), GraphFormat::json), text);
  std::array<int, 3> y{};
  const std::array x{1, 2, 3, 4, 5, 6};
  Graph::load(file_with("graph.json", text))
      .interpret(std::array{ConstBuffer(x)}, std::array{Buffer(y)});
  EXPECT_THAT(y, ElementsAre(4, 5, 6));
  expect_refused(json_of(R"({"type": "int8", "shape": ["n +"]})"), "storage 0: ");
  expect_refused(json_of(R"({"type": "int8", "shape": ["n", true]})"), "storages[0].shape[1]");
}

TEST_F(GraphFile, KeepsEveryAttributeOfEveryStage) {
  Graph graph;
  graph.set_cube_tile({16, 16, 16});
  graph.set_vector_tile({8, 32});
  graph.set_split_k(true);
  const Tensor x = graph.input("x", DataType::fp16, {20, 32}, {.batched = true});
  const Tensor w = graph.input("w", DataType::fp16, {32, 32}, {.nz = true});
  const Tensor h = x.matmul(w, {.transpose_right = true});
  graph.output("y", h.rms_norm(graph.input("g", DataType::fp16, {32}), 1e-3).transpose().amax({0}));
  graph.output("z", w.matmul(w, {.transpose_left = true, .nz = true}));
  graph.atomic_add("total", {3, 32}, h.sum({0}, true) + 1.5, {2, 0});
  const Runtime runtime;
  for (const std::string& pass : default_passes(runtime)) {
    graph = optimize(runtime, graph, {.passes = {{pass}}, .profile = "ascend910b"});
    ir::Graph expected = detail::Access::state(graph).graph();
    for (ir::Operation& operation : expected.operations) operation.group = -1;
    for (ir::Storage& storage : expected.storages) storage.slot = -1;
    for (const char* name : {"graph.plait", "graph.JSON"}) {
      graph.save(folder / name);
      const Graph loaded = Graph::load(folder / name);
      std::vector<ir::Operation> found = detail::Access::state(loaded).graph().operations;
      for (std::size_t i = 0; i < found.size(); ++i) {
        const auto& call = expected.operations.at(i).call;
        if (call && found[i].call && *call == *found[i].call) found[i].call = call;
      }
      EXPECT_TRUE(found == expected.operations) << pass;
      EXPECT_EQ(loaded.text(), detail::make_graph(std::make_shared<ir::Graph>(expected)).text());
    }
  }
  EXPECT_TRUE(bytes_in(folder / "graph.JSON").starts_with('{'));
  EXPECT_TRUE(bytes_in(folder / "graph.plait").starts_with("\x89PLAIT\r\n"));
}

TEST_F(GraphFile, KeepsEveryBitOfAConstant) {
  const std::vector<std::uint64_t> bits{0x8000'0000'0000'0000, 0x7ff8'0000'0000'0123, 1,
                                        0x3fb9'9999'9999'999a, (1ULL << 53U) + 1,     ~0ULL};
  for (const DataType type : {DataType::fp64, DataType::int64, DataType::uint64, DataType::bf16}) {
    for (const std::uint64_t given : bits) {
      const std::size_t count = 8 / size_of(type);
      Graph graph;
      graph.constant({&given, count, type}, {static_cast<std::int64_t>(count)});
      for (const GraphFormat format : {GraphFormat::binary, GraphFormat::json}) {
        const ir::Graph loaded =
            parse_graph(format_graph(detail::Access::state(graph).graph(), format));
        EXPECT_TRUE(
            std::ranges::equal(*loaded.storages.at(0).data, std::as_bytes(std::span(&given, 1))))
            << given;
      }
    }
  }
}

TEST_F(GraphFile, AsJsonLeavesDefaultsOut) {
  const ir::Graph fragment = parse_graph(
      json_of(R"({"type": "bf16", "shape": [], "space": "ddr", "nz": false}, {"role": "internal"})",
              R"({"op": "exp", "inputs": [0], "outputs": [1], "block": -1, "epsilon": 0})",
              R"(, "tensors": [{"storage": 0, "offset": []}, {"storage": 1}])"));
  EXPECT_EQ(format_graph(fragment, GraphFormat::json), R"({
  "version": 2,
  "storages": [
    {"type": "bf16", "shape": []},
    {}
  ],
  "operations": [
    {"op": "exp", "inputs": [0], "outputs": [1]}
  ]
}
)");
}

TEST_F(GraphFile, ReadsTheSameWithAByteOrderMarkAndWindowsLineEnds) {
  std::string windows = "\xef\xbb\xbf";
  for (const char letter : bytes_in(fixtures / "version1.json")) {
    if (letter == '\n') windows += '\r';
    windows += letter;
  }
  EXPECT_EQ(Graph::load(file_with("graph.txt", windows)).text(),
            Graph::load(fixtures / "version1.json").text());
}

TEST_F(GraphFile, NeedsNoValidShapesBehindABatchedInput) {
  const Graph graph = Graph::load(file_with(
      "graph.json",
      json_of(
          R"({"name": "x", "role": "input", "type": "fp32", "shape": [4], "rows": {"per_batch": 1}},
                 {"name": "y", "role": "output", "type": "fp32", "shape": [4]})",
          R"({"op": "neg", "inputs": [0], "outputs": [1]})")));
  EXPECT_EQ(graph.outputs(3).at(0).shape, Shape{3});
}

TEST_F(GraphFile, RefusesJsonThatIsNoGraphOfAKnownVersion) {
  expect_refused("", "it is empty");
  expect_refused("[]", "expected an object");
  expect_refused("{}", "version is missing");
  expect_refused(R"({"kernels": [], "version": 4})", "its version is 4");
  expect_refused(json_of(x_and_y).substr(0, 60), "line 1, column");
  expect_refused(std::string(100'000, '['), "nested more than 64 deep");
  expect_refused(json_of(R"({"shap": [1]})"),
                 "storages[0]: unknown key \"shap\"; choose from name");
  expect_refused(json_of(R"({"nz": true, "nz": true})"), "used twice");
  expect_refused(json_of(R"({"nz": 1})"), "storages[0].nz: expected true or false");
  expect_refused(json_of(R"({"shape": [1.5]})"), "storages[0].shape[0]: expected a whole number");
  expect_refused(json_of(R"({"shape": [9223372036854775808]})"), "64 bits");
  expect_refused(json_of("{}", R"({"inputs": [-1]})"), "operations[0].inputs[0]");
}

TEST_F(GraphFile, RefusesBadStorages) {
  const auto constant = [](const std::string& rest) {
    return json_of(R"({"role": "constant", "type": "int8", "shape": [2], )" + rest + "}");
  };
  expect_refused(json_of(R"({"type": "float", "shape": []})"), "unknown type \"float\"");
  expect_refused(json_of(R"({"type": "fp32"})"), "both its type and its shape");
  expect_refused(json_of(R"({"type": "fp32", "shape": [4294967296, 4294967296]})"), "more than");
  expect_refused(json_of(R"({"type": "fp32", "shape": [1, 1, 1, 1, 1, 1, 1, 1, 1]})"), "9 axes");
  expect_refused(json_of(R"({"values": [1]})"), "its role must be constant");
  expect_refused(constant(R"("values": [1])"), "needs 2 bytes, but has 1");
  expect_refused(constant(R"("values": [1, 128])"), "128 is no int8");
  expect_refused(constant(R"("data": "0g00")"), "hexadecimal");
  expect_refused(constant(R"("data": "0000", "values": [0, 0])"), "both values and data");
}

TEST_F(GraphFile, RefusesBadWindowsAndOperations) {
  expect_refused(json_of(x_and_y, "", R"(, "tensors": [{}])"), "tensor 0: its storage");
  expect_refused(json_of(x_and_y, "", R"(, "tensors": [{"storage": 0, "offset": [1]}])"),
                 "tensor 0: a window of 4 at offset (1)");
  expect_refused(json_of(x_and_y, R"({"op": "map"})"), "operation 0: unknown op \"map\"");
  expect_refused(json_of(x_and_y, R"({"op": "neg", "function": "max"})"), "take a function");
  expect_refused(json_of(x_and_y, R"({"op": "neg", "inputs": [2], "outputs": [1]})"),
                 "does not exist");
  expect_refused(
      json_of(x_and_y, R"({"op": "view", "inputs": [0], "outputs": [1], "offset": [-1]})"),
      "offset (-1)");
  expect_refused(json_of(x_and_y + ", {}", R"({"op": "neg", "outputs": [2], "block": 0})"),
                 "it is in a kernel");
  expect_refused(json_of(x_and_y), "nothing writes the output \"y\"");
  expect_refused(json_of(x_and_y + ", {}, {}", R"({"op": "neg", "inputs": [3], "outputs": [2]},
                                                  {"op": "neg", "inputs": [2], "outputs": [3]})"),
                 "cycle");
}

TEST_F(GraphFile, RefusesEveryTruncationOfTheBinaryForm) {
  const std::string whole = bytes_in(fixtures / "version1.plait");
  for (std::size_t size = 1; size < whole.size(); ++size)
    EXPECT_TRUE(kit::fails([&] { parse_graph(whole.substr(0, size)); }, ErrorKind::invalid_argument,
                           "truncated"))
        << size;
  expect_refused(whole + whole, "its header says");
}

/// One segment: a root with this version, whose list of storages is `list` and then `rest`.
std::string binary_of(std::uint64_t version, std::uint64_t list, std::vector<std::uint64_t> rest) {
  constexpr std::uint64_t root = (1ULL << 32U) | (1ULL << 48U);
  rest.insert(rest.begin(), {(rest.size() + 3) << 32U, root, version, list});
  return "\x89PLAIT\r\n" + std::string(reinterpret_cast<const char*>(rest.data()), rest.size() * 8);
}

constexpr std::uint64_t list_at(std::uint64_t offset, std::uint64_t kind, std::uint64_t count) {
  return 1U | (offset << 2U) | (kind << 32U) | (count << 35U);
}

TEST_F(GraphFile, RefusesABinaryFileThatClaimsMoreThanItHolds) {
  constexpr std::uint64_t of_nothing = 0;
  constexpr std::uint64_t of_bytes = 2;
  constexpr std::uint64_t of_pointers = 6;
  EXPECT_TRUE(parse_graph(binary_of(1, 0, {})).storages.empty());
  expect_refused(binary_of(4, 0, {}), "its version is 4");
  expect_refused(binary_of(0, 0, {}), "no version");
  expect_refused(binary_of(1, list_at(1000, of_pointers, 1), {}), "damaged");
  expect_refused(binary_of(1, list_at(0, of_nothing, 1U << 28U), {}), "damaged");

  // Storages whose names are all the same text.
  const auto sharing = [&](std::uint64_t storages) {
    std::vector<std::uint64_t> words;
    for (std::uint64_t i = storages; i-- > 0;) words.push_back(list_at(i, of_bytes, 8 * 100));
    words.resize(storages + 100);
    return binary_of(1, list_at(0, of_pointers, storages), words);
  };
  EXPECT_EQ(parse_graph(sharing(1)).storages.size(), 1U);
  expect_refused(sharing(2), "more than it holds");
  expect_refused(sharing(1000), "damaged");
}

TEST_F(GraphFile, ThatCannotBeSavedLeavesTheOldOne) {
  const fs::path path = file_with("graph.json", "old");
  Graph graph;
  graph.input("\xff", DataType::fp32, {1});
  EXPECT_TRUE(kit::fails([&] { graph.save(path); }, ErrorKind::invalid_argument, "not UTF-8"));
  EXPECT_EQ(bytes_in(path), "old");
  EXPECT_TRUE(
      kit::fails([&] { graph.save(folder / "no" / "graph"); }, ErrorKind::system, "no/graph"));

  std::ifstream earlier_reader(path);
  Graph().save(path);
  std::string seen;
  earlier_reader >> seen;
  EXPECT_EQ(seen, "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

}  // namespace
}  // namespace plait
