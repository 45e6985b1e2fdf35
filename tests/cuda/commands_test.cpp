// `plait info`, `check` and `run`, with a card and with none.

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "apps/npy/npy.hpp"
#include "tests/cuda/cards.hpp"
#include "tests/support/process.hpp"
#include "tests/support/scratch_folder.hpp"

namespace plait::kit {
namespace {

using testing::HasSubstr;

class CudaCommands : public ScratchFolder {
 protected:
  using Words = std::vector<std::string>;

  static ProcessResult run(const Words& words, const Words& variables = {}) {
    return Process(plait_command(words), {.variables = variables}).finish();
  }

  /// The words that run `y = relu(x @ w)` on the card.
  Words prepare_layer() const {
    Graph graph;
    const std::array weights{1.0F, -1.0F, 0.5F, 2.0F};
    const Tensor x = graph.input("x", DataType::fp32, {"rows", 2});
    graph.output("y", x.matmul(graph.constant(weights, {2, 2})).relu());
    graph.save(folder / "layer.plait");
    npy::write(folder / "x.npy", matrix_of({1, 2, 3, -4}));
    return {"run", folder / "layer.plait", "--device=cuda",
            "--input=x=" + (folder / "x.npy").string(),
            "--output=y=" + (folder / "y.npy").string()};
  }

  static npy::Array matrix_of(const std::array<float, 4>& values) {
    const auto bytes = std::as_bytes(std::span(values));
    return {DataType::fp32, {2, 2}, {bytes.begin(), bytes.end()}};
  }

  const Words no_card{"CUDA_VISIBLE_DEVICES=", "PLAIT_STAND_IN_CARDS=0"};
};

TEST_F(CudaCommands, InfoDescribesTheCard) {
  SKIP_ON_A_CARD("be told what to be");
  const Words card{"PLAIT_STAND_IN_CAPABILITY=86", "PLAIT_STAND_IN_MEMORY_MIB=8192",
                   "PLAIT_STAND_IN_VERSION=12040"};
  EXPECT_EQ(nlohmann::json::parse(run({"info", "--json"}, card).output).at("cuda"),
            nlohmann::json({{"card", "Stand-in"},
                            {"capability", "sm_86"},
                            {"memory_bytes", std::size_t{8} << 30U},
                            {"driver", "12.4"}}));
  EXPECT_THAT(run({"info"}, card).output,
              HasSubstr("Stand-in, sm_86, 8192 MiB, with a driver for CUDA 12.4"));
  EXPECT_THAT(run({"info"}, {"PLAIT_STAND_IN_CAPABILITY=75"}).output,
              HasSubstr("unusable: the card 0 (Stand-in) is an sm_75"));
}

TEST_F(CudaCommands, WithNoCardInfoSaysWhyAndTheOthersFail) {
  const ProcessResult info = run({"info", "--json"}, no_card);
  EXPECT_EQ(info.exit_code, 0);
  EXPECT_THAT(nlohmann::json::parse(info.output).at("cuda").value("unusable", ""),
              HasSubstr("finds no card"));
  for (const Words& words : {Words{"check", "--device", "cuda"}, prepare_layer()}) {
    const ProcessResult result = run(words, no_card);
    EXPECT_EQ(result.exit_code, 1) << words[0];
    EXPECT_EQ(result.output, "");
    EXPECT_THAT(lines_of(result.errors), testing::ElementsAre(HasSubstr("finds no card")));
  }
  EXPECT_FALSE(std::filesystem::exists(folder / "y.npy"));
}

TEST_F(CudaCommands, RunComputesOnTheCard) {
  for (const char* flag : {"--deterministic", "--allow-tf32"}) {
    Words words = prepare_layer();
    words.emplace_back(flag);
    const ProcessResult result = run(words);
    ASSERT_EQ(result.exit_code, 0) << result.errors;
    EXPECT_EQ(npy::read(folder / "y.npy").bytes, matrix_of({2, 3, 1, 0}).bytes) << flag;
    std::filesystem::remove(folder / "y.npy");
  }
}

}  // namespace
}  // namespace plait::kit
