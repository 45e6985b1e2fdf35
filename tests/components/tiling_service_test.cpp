#include "components/tiling_service/tiling_service.hpp"

#include "apps/kit/component_test.hpp"
#include "interfaces/graph/tiling_encoding.hpp"
#include "interfaces/host/actor_names.hpp"
#include "tests/support/dice.hpp"

namespace plait::kit {
namespace {

using ir::Space;
using Kind = TilingQuestion::Kind;
using Numbers = std::vector<std::int64_t>;

class TilingServiceTest : public ComponentTest {
 public:
  TilingServiceTest() { start_own(add_tiling_service); }

  ChipProfile profile(const char* name, int cores = 2) {
    const Answer answer = ask(Payload::make<schema::FindProfile>([&](auto request) {
      request.setName(name);
      request.setHostCores(cores);
    }));
    return decode(answer.get().as<schema::FindProfile::Reply>().getProfile());
  }

  Tiling tile(const TilingQuestion& question, const ChipProfile& chip, const char* strategy = "") {
    const Answer answer = ask(Payload::make<schema::Tile>(
        [&](auto request) { encode(chip, strategy, std::span(&question, 1), request); }));
    return decode(answer.get().as<schema::Tile::Reply>().getTilings()[0]);
  }

  Tiling reference(const Shape& x, const Shape& y, DataType type = DataType::fp32, int cores = 56,
                   std::int64_t bytes = 262144) {
    return tile({.type = type, .shapes = {x, y}}, {"test", cores, cores, {0, bytes}}, "reference");
  }

  testing::AssertionResult refuses(const Shape& x, const Shape& y, std::string_view cause,
                                   int cores = 56, std::int64_t bytes = 262144) {
    return fails([&] { reference(x, y, DataType::fp32, cores, bytes); },
                 ErrorKind::invalid_argument, cause);
  }
};

TEST_F(TilingServiceTest, AGpusTilesFitABlocksRegistersAndKeepASmallPieceWhole) {
  const ChipProfile gpu = profile("cuda");
  const auto tile_of = [&](const TilingQuestion& question) { return tile(question, gpu).tile; };
  EXPECT_EQ(tile_of({.shapes = {{1 << 14, 1 << 14}}}), Shape{4096});
  EXPECT_EQ(tile_of({.shapes = {{8192, 8192}}, .keeps_axes = true}), (Shape{16, 256}));
  EXPECT_EQ(tile_of({.shapes = {{8192, 128}}, .keeps_axes = true, .whole_rows = true}),
            (Shape{32, 128}));
  EXPECT_EQ(tile_of({.shapes = {{128, 128}}, .keeps_axes = true, .is_for_one_core = true}),
            (Shape{128, 128}));
  EXPECT_EQ(tile_of({.kind = Kind::reduction, .shapes = {{8192, 4096}}}), (Shape{128, 64}));
  TilingQuestion product{
      .kind = Kind::matmul, .type = DataType::bf16, .shapes = {{192, 128}, {128, 64}}};
  EXPECT_EQ(tile_of(product), (Shape{1, 128, 64, 64}));
  product.is_for_one_core = true;
  EXPECT_EQ(tile_of(product), (Shape{1, 192, 128, 64}));
}

TEST_F(TilingServiceTest, TheReferenceStrategyGivesTheKnownRecords) {
  struct Case {
    Shape x, y;
    Numbers first_ten, shape, x_strides, y_strides, strides;
    DataType type = DataType::fp32;
  };
  const Numbers flat{0, 0, 0, 1};
  const Numbers of_3d{0, 256, 8, 1};
  const Numbers of_4d{260000, 20000, 100, 1};
  for (const Case& known : std::vector<Case>{
           {{4, 8},
            {4, 8},
            {2, 4, 1, 4, 1, 1, 1, 0, 2, 87360},
            {1, 1, 4, 8},
            {0, 0, 8, 1},
            {0, 0, 8, 1},
            {0, 0, 8, 1}},
           {{4, 1},
            {1, 8},
            {2, 4, 1, 4, 1, 1, 1, 0, 2, 87360},
            {1, 1, 4, 8},
            {0, 0, 1, 0},
            flat,
            {0, 0, 8, 1}},
           {{100000},
            {100000},
            {3, 21840, 5, 12640, 5, 5, 1, 0, 1, 87360},
            {1, 1, 1, 100000},
            flat,
            flat,
            flat},
           {{64, 32, 8},
            {64, 32, 8},
            {1, 64, 1, 64, 1, 1, 1, 0, 3, 87360},
            {1, 64, 32, 8},
            of_3d,
            of_3d,
            of_3d},
           {{7, 13, 200, 100},
            {7, 13, 200, 100},
            {1, 1, 13, 1, 56, 91, 1, 35, 4, 87360},
            {7, 13, 200, 100},
            of_4d,
            of_4d,
            of_4d},
           {{50000},
            {50000},
            {3, 16384, 4, 848, 4, 4, 1, 0, 1, 65536},
            {1, 1, 1, 50000},
            flat,
            flat,
            flat,
            DataType::fp16},
           {{},
            {100},
            {3, 100, 1, 100, 1, 1, 1, 0, 1, 87360},
            {1, 1, 1, 100},
            {0, 0, 0, 0},
            flat,
            flat},
       }) {
    Numbers record;
    for (const Numbers& part :
         {known.first_ten, known.shape, Numbers{2, 1}, ir::padded(known.x, 4),
          ir::padded(known.y, 4), known.x_strides, known.y_strides, known.shape, known.strides})
      record.insert(record.end(), part.begin(), part.end());
    const Tiling tiling = reference(known.x, known.y, known.type);
    EXPECT_EQ(tiling.record, record);
    EXPECT_EQ(tiling.key, 0);
    EXPECT_EQ(tiling.workspace_bytes, 16777216);
  }
}

TEST_F(TilingServiceTest, TheReferenceKeyCountsOnlyAxesThatAreNotOneInAll) {
  EXPECT_EQ(reference({2, 1, 3, 1, 4, 5}, {1}).key, 0);
  const Tiling five = reference({2, 3, 4, 5, 6}, {6});
  EXPECT_EQ(five.key, 1);
  EXPECT_EQ(five.record[0], 3);
  EXPECT_EQ(five.record.size(), 12 + (7 * 8));
  EXPECT_EQ(reference({1, 1}, {}).record[8], 1);
}

TEST_F(TilingServiceTest, AnEmptyResultHasNoTiles) {
  EXPECT_EQ(reference({3, 0}, {1}).record[5], 0);
  EXPECT_EQ(tile({.shapes = {{3, 0}, {1}}}, profile("host")).cores, 0);
}

TEST_F(TilingServiceTest, RefusalsNameTheirCause) {
  EXPECT_TRUE(refuses({3}, {4}, "do not broadcast"));
  EXPECT_TRUE(refuses(Shape(9, 2), {2}, "9 axes"));
  EXPECT_TRUE(refuses({-1}, {1}, "negative"));
  EXPECT_TRUE(refuses({1LL << 32, 1}, {1LL << 31}, "more than 9223372036854775807 elements"));
  EXPECT_TRUE(refuses({4}, {4}, "no cores", 0));
  EXPECT_TRUE(refuses({4}, {4}, "too small", 56, 95));
  EXPECT_TRUE(
      fails([&] { profile("gpu"); }, ErrorKind::invalid_argument, "host, ascend910b, ascend950"));
  EXPECT_TRUE(fails([&] { tile({.shapes = {{1}}}, profile("host"), "best"); },
                    ErrorKind::invalid_argument, "host, reference"));
}

TEST_F(TilingServiceTest, TheChipsHaveTheirBuffersAndCores) {
  const auto figures = [](const ChipProfile& chip) {
    return Numbers{chip.bytes_in(Space::ub) >> 10U,  chip.vector_cores,
                   chip.bytes_in(Space::l1) >> 10U,  chip.cube_cores,
                   chip.bytes_in(Space::l0a) >> 10U, chip.bytes_in(Space::l0b) >> 10U,
                   chip.bytes_in(Space::l0c) >> 10U};
  };
  EXPECT_EQ(figures(profile("ascend910b")), (Numbers{192, 48, 512, 24, 64, 64, 128}));
  EXPECT_EQ(figures(profile("ascend950")), (Numbers{248, 56, 512, 28, 64, 64, 256}));
}

TEST_F(TilingServiceTest, TheHostStrategyMergesAxesAndGivesEachCoreAsManyTiles) {
  EXPECT_EQ(tile({.shapes = {{6, 7, 8, 9}, {8, 9}}}, profile("host")).shape, (Shape{42, 72}));
  for (const int cores : {2, 3, 8}) {
    const Tiling tiling =
        tile({.shapes = {{7, 13, 200, 100}, {7, 13, 200, 100}}}, profile("host", cores));
    EXPECT_EQ(tiling.shape, Shape{1820000});
    EXPECT_EQ(ir::count_tiles(tiling.shape, tiling.tile) % cores, 0);
  }
}

TEST_F(TilingServiceTest, KIsSplitOnlyWhereTheResultCannotFillTheCores) {
  const auto splits = [&](const Shape& left, const Shape& right, int cores) {
    return tile({.kind = Kind::matmul, .shapes = {left, right}}, profile("host", cores)).splits;
  };
  EXPECT_EQ(splits({32, 16384}, {16384, 64}, 2), 2);
  EXPECT_EQ(splits({32, 16384}, {16384, 64}, 8), 8);
  EXPECT_EQ(splits({32, 16384}, {16384, 64}, 1), 0);
  EXPECT_EQ(splits({8, 32, 16384}, {16384, 64}, 8), 0);
  EXPECT_EQ(splits({1024, 1024}, {1024, 1024}, 2), 0);
  EXPECT_EQ(splits({8, 8}, {8, 8}, 8), 0);
}

void expect_exact_cover(const Tiling& tiling, std::int64_t elements) {
  ASSERT_EQ(ir::volume_of(tiling.shape), elements);
  std::vector<char> visits(elements);
  const Shape strides = ir::row_major_strides(tiling.shape);
  Shape grid;
  std::ranges::transform(tiling.shape, tiling.tile, std::back_inserter(grid), ir::divide_up);
  ir::for_each_index(grid, [&](const Shape& point) {
    Shape part = tiling.tile;
    std::int64_t first = 0;
    for (std::size_t axis = 0; axis < part.size(); ++axis) {
      first += point[axis] * part[axis] * strides[axis];
      part[axis] = std::min(part[axis], tiling.shape[axis] - (point[axis] * part[axis]));
    }
    ir::for_each_index(part, [&](const Shape& at) {
      ++visits.at(std::inner_product(at.begin(), at.end(), strides.begin(), first));
    });
  });
  EXPECT_EQ(std::ranges::count(visits, 1), elements);
}

TEST_F(TilingServiceTest, VectorTilesCoverEachElementOnceAndFitTheirBuffer) {
  for (int seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    Shape x;
    Shape y;
    for (int axes = 1 + dice.below(6); axes > 0 && ir::volume_of(ir::broadcast(x, y)) < 1000;
         --axes) {
      const int extent = 1 + dice.below(dice.one_in(2) ? 40 : 4);
      x.push_back(dice.one_in(4) ? 1 : extent);
      y.push_back(dice.one_in(4) ? 1 : extent);
    }
    const int cores = 1 + dice.below(60);
    const std::int64_t bytes = 256 + dice.below(8000);
    TilingQuestion question{.type = dice.one_in(2) ? DataType::fp32 : DataType::bf16,
                            .shapes = {x, y},
                            .buffers = 1 + dice.below(8),
                            .keeps_axes = dice.one_in(3)};
    if (dice.one_in(4))
      question = {
          .kind = Kind::reduction, .shapes = {ir::broadcast(x, y)}, .axis = dice.below(x.size())};
    const Tiling tiling =
        tile(question, {"test", cores, cores, {0, bytes}}, dice.one_in(2) ? "host" : "reference");
    expect_exact_cover(tiling, ir::volume_of(ir::broadcast(x, y)));
    EXPECT_LE(ir::volume_of(tiling.tile) * 4 * question.buffers, bytes);
  }
}

TEST_F(TilingServiceTest, CubeTilesFitTheirBuffers) {
  for (int seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const auto extent = [&] { return 1 + dice.below(dice.one_in(2) ? 5000 : 100); };
    const Shape whole{1, extent(), extent(), extent()};
    const DataType type = std::array{DataType::fp32, DataType::fp16, DataType::int8}[dice.below(3)];
    const ChipProfile chip = profile(std::array{"host", "ascend910b", "ascend950"}[dice.below(3)]);
    const Tiling tiling = tile({.kind = Kind::matmul,
                                .type = type,
                                .shapes = {{whole[1], whole[2]}, {whole[2], whole[3]}}},
                               chip);
    const std::int64_t m = tiling.tile[1];
    const std::int64_t k = tiling.tile[2];
    const std::int64_t n = tiling.tile[3];
    EXPECT_EQ(tiling.shape, whole);
    EXPECT_TRUE(std::ranges::equal(tiling.tile, whole, std::less_equal()));
    EXPECT_LE(m * k * size_of(type), chip.bytes_in(Space::l0a));
    EXPECT_LE(k * n * size_of(type), chip.bytes_in(Space::l0b));
    EXPECT_LE(m * n * 4, chip.bytes_in(Space::l0c));
    EXPECT_LE(tiling.splits, ir::divide_up(whole[2], k));
  }
}

}  // namespace
}  // namespace plait::kit
