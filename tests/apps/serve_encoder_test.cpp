// The example that serves an encoder.

#include <gmock/gmock.h>

#include <cstdlib>

#include "plait/graph.hpp"
#include "tests/support/process.hpp"
#include "tests/support/scratch_folder.hpp"

namespace plait {
namespace {

/// It has the ports of an exported BERT. Token i has the embedding (i, 2), if its mask is 1 and its
/// type is 0.
void save_encoder(const std::filesystem::path& path) {
  Graph graph;
  std::vector<float> table;
  for (int token = 0; token < 200; ++token) table.insert(table.end(), {1.0F * token, 2.0F});
  const auto input = [&](const char* name) {
    return graph.input(name, DataType::int64, {"batch", "length"});
  };
  const Tensor ids = input("input_ids");
  const Tensor types = input("token_type_ids");
  const Tensor kept = (ids + types) * input("attention_mask");
  const Tensor hidden =
      graph.constant(table, {200, 2}).gather(kept.reshape({-1})).reshape({"batch", "length", 2});
  graph.output("last_hidden_state", hidden);
  graph.output("pooler_output", hidden.amax({1}));
  graph.save(path, {.weights_file = true});
}

using ServeEncoder = ScratchFolder;

TEST_F(ServeEncoder, AnswersEachLineAtOnceAndOutlivesBadOnes) {
  const char* program = std::getenv("PLAIT_SERVE_ENCODER");
  ASSERT_NE(program, nullptr) << "PLAIT_SERVE_ENCODER must name the example";
  save_encoder(folder / "encoder.plait");
  Process server({program, folder / "encoder.plait"});
  const auto ask = [&](std::string_view line) {
    server.write(line);
    return server.read_line();
  };
  EXPECT_EQ(ask("1 2\n"), "0.6 0.8");
  EXPECT_EQ(ask("1 two\n"), "error: \"two\" is no token id");
  EXPECT_THAT(ask("200\n"), testing::HasSubstr("index 200 is outside"));
  EXPECT_EQ(ask("\n"), "error: the line has no token ids");
  EXPECT_EQ(ask(" 0 3\t5\r\n"), "0.8 0.6");
  EXPECT_EQ(server.finish().exit_code, 1);
}

}  // namespace
}  // namespace plait
