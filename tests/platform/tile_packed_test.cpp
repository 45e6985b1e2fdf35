// Products with packed weights. The numbers are such that no rounding happens, so all multipliers
// must give the very sums of a triple loop.

#include <gtest/gtest.h>

#ifdef __aarch64__
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

#include "platform/devices/cpu/kernels/tiles/packed.hpp"
#include "platform/devices/cpu/kernels/tiles/shallow.hpp"
#include "tests/platform/amx_model.hpp"
#include "tests/platform/fenced_tile.hpp"

namespace plait {
namespace {

using ir::PanelFormat;

constexpr std::array panel_formats{PanelFormat::fp32, PanelFormat::bf16, PanelFormat::int8,
                                   PanelFormat::int4};

/// Random weights in the layout of panels.hpp, and as a plain matrix.
struct PackedWeights {
  PackedWeights(PanelFormat format, std::int64_t depth, std::int64_t columns, Random& random)
      : type(is_quantized(format)          ? DataType::uint8
             : format == PanelFormat::bf16 ? DataType::bf16
                                           : DataType::fp32),
        panels(type, divide_up(columns, 16), steps_for(format, depth) * 64 / bytes_of(type),
               Order::padded, random),
        scales(DataType::bf16, divide_up(columns, 16), divide_up(depth, 32) * 16, Order::padded,
               random),
        plain(depth * columns) {
    panels.fill([&] { return Number{0, format == PanelFormat::int4 ? 0x88 : 0x80}; });
    scales.fill([&] { return Number{std::array{1.0, -1.0, 2.0, 0.0}.at(random() % 4)}; });
    const std::int64_t offset = format == PanelFormat::int4 ? 8 : 128;
    for (std::int64_t i = 0; i < depth * columns; ++i) {
      const std::int64_t k = i / columns;
      const std::int64_t p = i % columns / 16;
      const std::int64_t j = i % columns % 16;
      const auto biased = static_cast<std::int64_t>(random() % (2 * offset));
      plain[i] = static_cast<double>(biased - offset);
      if (format == PanelFormat::int4) {
        std::byte& both =
            *panels.address(p, (((k / 32 * 4) + (k % 16 / 4)) * 64) + (4 * j) + (k % 4));
        both ^= static_cast<std::byte>(biased ^ 8) << (k % 32 / 16 * 4);
      } else {
        const std::int64_t in_word = step_depth(format);
        store(panels.address(p, (((k / in_word * 16) + j) * in_word) + (k % in_word)), type,
              {plain[i], biased});
      }
      if (is_quantized(format)) plain[i] *= scales.at(p, (k / 32 * 16) + j).real;
    }
  }

  DataType type;
  FencedTile panels;
  FencedTile scales;
  std::vector<double> plain;
};

void check_panels(const PanelMultiplier& multiplier, PanelFormat format, std::int64_t rows,
                  std::int64_t depth, std::int64_t columns, Random& random) {
  const PackedWeights weights(format, depth, columns, random);
  FencedTile left(std::array{DataType::fp32, DataType::bf16, DataType::fp16}.at(random() % 3), rows,
                  depth, any_output_order(random), random);
  // The largest of each group is 127 times a power of 2.
  left.fill([&, at = std::int64_t{0}, unit = 1.0]() mutable {
    const bool is_first = at++ % depth % 32 == 0;
    if (is_first) unit = random() % 2 == 0 ? 1 : -2;
    return Number{unit * (is_first ? 127 : static_cast<double>(random() % 201) - 100)};
  });
  FencedTile output(DataType::fp32, rows, columns, Order::padded, random);
  FencedTile room(DataType::uint8, 1, ir::round_up(room_for_panels(format, rows, depth), 64),
                  Order::dense, random);
  // Half of the products end with a bias, another addend and a relu.
  const bool has_epilogue = random() % 2 == 0;
  FencedTile bias(DataType::fp32, 1, columns, Order::dense, random);
  FencedTile addend(DataType::fp32, rows, columns, Order::padded, random);
  FencedTile partial(DataType::fp32, rows, columns, Order::dense, random);
  for (FencedTile* tile : {&bias, &addend})
    tile->fill([&] { return Number{static_cast<double>(random() % 201) - 100}; });
  const PanelEpilogue epilogue{
      output.matrix, {Matrix{bias.matrix.data, 0, 1}, addend.matrix}, true};
  multiply_panels(multiplier, format,
                  {rows,
                   columns,
                   depth,
                   has_epilogue ? partial.matrix : output.matrix,
                   {left.matrix, weights.panels.matrix, weights.scales.matrix}},
                  room.matrix.data, has_epilogue ? &epilogue : nullptr);
  const std::vector<Number> factors = left.numbers();
  for (std::int64_t i = 0; i < rows * columns; ++i) {
    double sum = 0;
    for (std::int64_t k = 0; k < depth; ++k)
      sum += factors[(i / columns * depth) + k].real * weights.plain[(k * columns) + (i % columns)];
    if (has_epilogue)
      sum = std::max(sum + bias.at(0, i % columns).real + addend.at(i / columns, i % columns).real,
                     0.0);
    ASSERT_EQ(output.at(i / columns, i % columns).real, sum)
        << multiplier.name << ", format " << static_cast<int>(format) << ", element " << i << " of "
        << rows << 'x' << depth << 'x' << columns;
  }
  ASSERT_TRUE(output.erase_and_check_canaries() && room.erase_and_check_canaries());
}

void check_panel_edges(const PanelMultiplier& multiplier, PanelFormat format) {
  Random random(multiplier.name.size());
  for (const std::int64_t rows : {1, 2, 3, 4, 5, 6, 7, 11, 16, 35, 53})
    check_panels(multiplier, format, rows, 1 + static_cast<std::int64_t>(random() % 140),
                 1 + static_cast<std::int64_t>(random() % 130), random);
  // Several blocks deep.
  for (const std::int64_t rows : {1, 9}) check_panels(multiplier, format, rows, 3201, 19, random);
}

TEST(TilePanels, EveryMultiplierOfThisCpuMatchesATripleLoop) {
  for (const PanelMultiplier& multiplier : panel_multipliers()) {
    for (const PanelFormat format : panel_formats) check_panel_edges(multiplier, format);
  }
}

TEST(TileShallow, EveryInstructionSetMatchesATripleLoop) {
  Random random(panel_multipliers().size());
  const auto whole = [&] { return Number{static_cast<double>(random() % 21) - 10}; };
  for (const ShallowLoops& loops : shallow_loops()) {
    for (std::int64_t depth = 2; depth <= 6; ++depth) {
      const std::int64_t rows = 9 - depth;
      const std::int64_t width = 16 + (depth * depth * 3);
      // As bands, one product of `width` columns. Interleaved, `width` products of one.
      FencedTile left(DataType::fp32, rows, depth, Order::padded, random);
      FencedTile lefts(DataType::fp32, rows * depth, width, Order::dense, random);
      FencedTile right(DataType::fp32, depth, width, Order::padded, random);
      FencedTile banded(DataType::fp32, rows, width, Order::padded, random);
      FencedTile interleaved(DataType::fp32, rows, width, Order::padded, random);
      for (FencedTile* tile : {&left, &lefts, &right}) tile->fill(whole);
      loops.bands({rows, width, depth, banded.matrix, {left.matrix, right.matrix}}, 1, {});
      const Matrix each_left{lefts.matrix.data, depth * width, width};
      for (const bool adds : {false, true})
        loops.interleaved({rows, 1, depth, interleaved.matrix, {each_left, right.matrix}}, width,
                          adds);
      for (std::int64_t i = 0; i < rows * width; ++i) {
        const std::int64_t row = i / width;
        const std::int64_t column = i % width;
        std::array<double, 2> sums{};
        for (std::int64_t k = 0; k < depth; ++k) {
          sums[0] += left.at(row, k).real * right.at(k, column).real;
          sums[1] += 2 * lefts.at((row * depth) + k, column).real * right.at(k, column).real;
        }
        ASSERT_EQ(banded.at(row, column).real, sums[0]);
        ASSERT_EQ(interleaved.at(row, column).real, sums[1]);
      }
      ASSERT_TRUE(banded.erase_and_check_canaries() && interleaved.erase_and_check_canaries());
    }
  }
}

TEST(TilePanels, AmxTakesAllButFp32AndMatchesATripleLoopOnItsModel) {
  PanelMultiplier multiplier = panel_multipliers().back();
  multiplier.amx = AmxModel::find;
  for (const PanelFormat format : panel_formats) {
    AmxModel::releases = 0;
    check_panel_edges(multiplier, format);
    EXPECT_EQ(AmxModel::releases > 0, format != PanelFormat::fp32);
  }
}

#ifdef __aarch64__
TEST(TilePanels, ArmsDotProductsAreChosenWhereTheCpuHasThem) {
  EXPECT_EQ(panel_multipliers().front().name,
            (::getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0 ? "arm_dot" : "neon");
}
#endif

}  // namespace
}  // namespace plait
