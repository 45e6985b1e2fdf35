// Matmuls: whole ones, which go to cuBLASLt, and those of a kernel's tiles, on the matrix units.

#include "apps/kit/expectations.hpp"
#include "plait/kernel.hpp"
#include "tests/cuda/cards.hpp"

namespace plait::kit {
namespace {

using enum DataType;

Graph whole_products(DataType type) {
  Graph graph;
  const Tensor left = graph.input("left", type, {"batch", 2, "m", "k"});
  const Tensor right = graph.input("right", type, {2, "k", "n"});
  const Tensor turned = graph.input("turned", type, {"n", "k"});
  const Tensor product = left.matmul(right);
  graph.output("product", product);
  graph.output("wide", left.matmul(turned, {.transpose_right = true, .type = fp32}));
  graph.output("back", left.matmul(product, {.transpose_left = true}));
  return graph;
}

Values sized(int batch, int m, int k, int n) {
  return {{"batch", batch}, {"m", m}, {"k", k}, {"n", n}};
}

const std::vector<Values> product_sizes{sized(2, 24, 40, 16), sized(3, 17, 33, 5),
                                        sized(1, 1, 9, 7),    sized(1, 7, 1, 1),
                                        sized(2, 3, 0, 2),    sized(0, 3, 3, 3)};

TEST(WholeProducts, AreRightInEachTypeAndShape) {
  for (const DataType type : {fp32, fp16, bf16})
    EXPECT_TRUE(runs_right(whole_products(type), {}, type == fp32 ? 1e-5 : 1e-2, product_sizes));
  EXPECT_TRUE(!is_on_stand_in() || calls_of("cublasLtMatmul") > 0);
}

TEST(WholeProducts, TakeWindowsRepeatsAndCastsAndGiveATransposedResult) {
  Graph graph;
  const Tensor x = graph.input("x", bf16, {3, 20, 31});
  const Tensor row = graph.input("row", bf16, {1, 9});
  const Tensor window = x.view({2, 17, 24}, {1, 2, 3});
  graph.output("turned", window.matmul(row.expand({24, 9})).transpose());
  graph.output("cast", window.matmul(window.transpose()).cast(fp32));
  graph.output("narrowed",
               window.cast(fp32).matmul(window.cast(fp32), {.transpose_left = true}).cast(fp16));
  EXPECT_TRUE(runs_right(graph, {}, 1e-2));
}

TEST(WholeProducts, AreRightIfTheLibraryHasNoAlgorithm) {
  SKIP_ON_A_CARD("lack an algorithm");
  in_fresh_process({"PLAIT_STAND_IN_REFUSE_BLAS=1"}, [] {
    EXPECT_TRUE(runs_right(whole_products(bf16), {}, 1e-2, product_sizes));
    EXPECT_EQ(calls_of("cublasLtMatmul"), 0);
  });
}

TEST(WholeProducts, KeepAllBitsOfFp32UnlessTf32IsAllowed) {
  Graph graph;
  const Tensor x = graph.input("x", fp32, {128, 128}).abs() / 3;
  graph.output("y", x.matmul(x));
  EXPECT_TRUE(runs_right(graph, {}, 2e-6));
  EXPECT_TRUE(runs_right(graph, {.allow_tf32 = true}, 2e-3));
  EXPECT_FALSE(is_on_stand_in() && runs_right(graph, {.allow_tf32 = true}, 2e-6));
}

TEST(WholeProducts, RunAgainAfterThePassesButOnlyOnACard) {
  const Graph graph = optimize(shared_runtime(), whole_products(fp32), {.profile = "cuda"});
  EXPECT_TRUE(runs_right(graph, {}, 1e-5, {product_sizes[1]}));
  EXPECT_TRUE(fails([&] { CompiledGraph(shared_runtime(), graph, {.profile = "cuda"}); },
                    ErrorKind::invalid_argument, "choose the device cuda"));
}

// The long row has all threads share each row, so the sums of 128 rows would need 32 KiB to change
// hands. The local tensor leaves less of an sm_90's shared memory.
TEST(Folds, OfManyShortRowsFitBesideFullSharedMemory) {
  const Kernel::Body body = [](KernelBuilder& kernel, const std::vector<Tensor>& given) {
    for (const Size& point : kernel.parallel(2)) {
      const Tensor local = kernel.zeros(fp32, {2, 26000});
      local[{point}] = given[0][{point, Slice{0, 26000}}];
      given[2][{point}] = given[0][{point}];
      given[2][{point, Slice{0, 26000}}] = local[{0}];
      given[3][{point}] = given[1][{point}].sum({-1});
    }
  };
  Graph graph;
  const Tensor rows = graph.zeros(fp32, {2, 30001});
  const Tensor sums = graph.zeros(fp32, {2, 128});
  graph.call(
      {"folds", {{"long"}, {"short"}, {"rows"}, {"sums"}}, body},
      {graph.input("long", fp32, {2, 30001}), graph.input("short", fp32, {2, 128, 3}), rows, sums});
  graph.output("rows", rows);
  graph.output("sums", sums);
  EXPECT_TRUE(runs_right(graph, {}, 1e-5));
}

TEST(HostTiles, WhichHaveNoBoundRunInTheCardsMemory) {
  Graph graph;
  const Tensor x = graph.input("x", fp32, {"m", "k"});
  graph.output("y", x.matmul(x, {.transpose_right = true}).softmax());
  EXPECT_TRUE(runs_right(optimize(shared_runtime(), graph), {}, 1e-5,
                         {sized(0, 37, 21, 0), sized(0, 1, 1, 0)}));
}

struct Tiles {
  const char* name;
  DataType type;
  int rows;
  int depth;
  int columns;
  bool transposes;

  friend void PrintTo(const Tiles& tiles, std::ostream* out) { *out << tiles.name; }
};

/// A product, and then that result's with the right operand again, as in attention.
Graph tile_products(const Tiles& tiles) {
  const Kernel::Body body = [tiles](KernelBuilder& kernel, const std::vector<Tensor>& given) {
    for (const Size& row : kernel.parallel(0, given[0].sizes()[0], tiles.rows)) {
      const Slice rows{row, row + tiles.rows};
      const Tensor sums = kernel.zeros(fp32, {tiles.rows, tiles.depth});
      for (const Size& step : kernel.loop(given[1].sizes()[0])) {
        const Tensor right = given[1][{step}];
        const Tensor first =
            given[0][{rows}].matmul(right, {.transpose_right = tiles.transposes, .type = fp32});
        sums[{}] += first.cast(tiles.type)
                        .matmul(right, {.transpose_right = !tiles.transposes, .type = fp32});
      }
      given[2][{rows}] = sums;
    }
  };
  Graph graph;
  const Tensor left = graph.input("left", tiles.type, {"m", tiles.depth});
  const Tensor right = graph.input("right", tiles.type,
                                   tiles.transposes ? Sizes{"steps", tiles.columns, tiles.depth}
                                                    : Sizes{"steps", tiles.depth, tiles.columns});
  const Tensor result = graph.zeros(fp32, {"m", tiles.depth});
  graph.call({"products",
              {{"left", {"m", each_size}},
               {"right", {"steps", each_size, each_size}},
               {"result", {"m", each_size}}},
              body},
             {left, right, result});
  graph.output("y", result);
  return graph;
}

using TileProducts = testing::TestWithParam<Tiles>;

TEST_P(TileProducts, AreRightOnWholeAndRaggedTiles) {
  const Tiles& tiles = GetParam();
  EXPECT_TRUE(
      runs_right(tile_products(tiles), {}, tiles.type == fp32 ? 1e-5 : 5e-3,
                 {{{"m", tiles.rows}, {"steps", 3}}, {{"m", tiles.rows + 3}, {"steps", 1}}}));
}

TEST_P(TileProducts, NeverSeeTheNanBeyondARaggedDepth) {
  const Tiles& tiles = GetParam();
  const int depth = tiles.depth + 3;
  const Kernel::Body body = [&](KernelBuilder& kernel, const std::vector<Tensor>& given) {
    for (const Size& point : kernel.parallel(2)) {
      const Tensor sums = kernel.zeros(fp32, {tiles.rows, tiles.columns});
      for (const Size& first : kernel.loop(0, depth, tiles.depth)) {
        const Slice part{first, Size::min(first + tiles.depth, depth)};
        sums[{}] +=
            given[0][{part}].matmul(given[1][{part}], {.transpose_left = true, .type = fp32});
      }
      given[2][{point}] = sums;
    }
  };
  Graph graph;
  const auto before_nan = [&](const char* name, int width) {
    const Tensor nan = graph.zeros(tiles.type, {tiles.depth, width}) / 0;
    return graph.concat({graph.input(name, tiles.type, {depth, width}), nan}, 0);
  };
  const Tensor result = graph.zeros(fp32, {2, tiles.rows, tiles.columns});
  graph.call({"ragged", {{"left"}, {"right"}, {"result"}}, body},
             {before_nan("left", tiles.rows), before_nan("right", tiles.columns), result});
  graph.output("y", result);
  EXPECT_TRUE(runs_right(graph, {}, 1e-5));
}

INSTANTIATE_TEST_SUITE_P(, TileProducts,
                         testing::Values(Tiles{"Large", bf16, 128, 128, 64, true},
                                         Tiles{"Square", fp16, 64, 64, 64, false},
                                         Tiles{"Small", bf16, 16, 32, 48, false},
                                         Tiles{"Odd", fp16, 19, 23, 9, true},
                                         Tiles{"Wide", fp32, 32, 40, 24, true}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace plait::kit
