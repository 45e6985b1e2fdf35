#include <gtest/gtest.h>

#include <cmath>

#include "platform/devices/cpu/kernels/cpu_tile_kernels.hpp"
#include "platform/devices/cpu/kernels/tiles/fold.hpp"
#include "tests/platform/fenced_tile.hpp"

namespace plait {
namespace {

using enum Elementwise;

/// Floats are small whole numbers, so that their sum is exact in any order, and a few are special.
/// They lie on one side of 0, where a stray zero would be the extreme.
void check(const VectorLoops& loops, Elementwise function, DataType type, std::int64_t rows,
           std::int64_t columns, Order order, Random& random) {
  FencedTile input(type, rows, columns, order, random);
  if (is_float(type)) {
    input.fill([&] {
      const std::array special{NAN, INFINITY, -INFINITY};
      if (random() % (6 * columns) == 0) return Number{special.at(random() % 3)};
      return Number{static_cast<double>(1 + random() % 250) * (function == max ? -1 : 1)};
    });
  }
  FencedTile output(type, rows, 1, any_output_order(random), random);

  fold_tile(loops, function, {rows, columns, 0, output.matrix, {input.matrix}});

  for (std::int64_t row = 0; row < rows; ++row) {
    Number total = identity_of(function, type);
    for (std::int64_t column = 0; column < columns; ++column)
      total = evaluate(function, type, total, input.at(row, column));
    total = convert(total, type, type);
    const Number actual = output.at(row, 0);
    ASSERT_TRUE(actual.whole == total.whole &&
                (actual.real == total.real || (std::isnan(actual.real) && std::isnan(total.real))))
        << loops.name << ' ' << traits_of(function).name << ' ' << name_of(type) << ", row " << row
        << " of " << rows << 'x' << columns << " in order " << static_cast<int>(order);
  }
  ASSERT_TRUE(output.erase_and_check_canaries());
}

TEST(TileFold, MatchesAPlainLoopInEveryTypeAndLayout) {
  Random random(vector_loops().size());
  for (const VectorLoops& loops : vector_loops()) {
    for (const Elementwise function : {add, min, max}) {
      for (const DataType type : all_types()) {
        for (int round = 0; round < 14; ++round) {
          const std::int64_t rows = random() % (round < 7 ? 40 : 4);
          const std::int64_t columns = random() % (round < 7 ? 24 : 200);
          check(loops, function, type, rows, columns, static_cast<Order>(round % 7), random);
        }
      }
    }
  }
}

TEST(TileFold, SplitsLongRowsAndManyRows) {
  Random random(vector_loops().size());
  for (const VectorLoops& loops : vector_loops()) {
    for (const DataType type : {DataType::fp32, DataType::bf16, DataType::int8, DataType::fp64}) {
      for (const Order order : {Order::padded, Order::column_major}) {
        for (const auto& [rows, columns] : {std::pair{2, 8195}, {1027, 5}, {67, 131}}) {
          check(loops, std::array{add, add, min, max}.at(random() % 4), type, rows, columns, order,
                random);
        }
      }
    }
  }
}

TEST(TileFold, ALongSumKeepsItsDigitsInBothDirections) {
  constexpr std::int64_t rows = 16;
  constexpr std::int64_t columns = 1 << 17;
  // Equal terms round the same way again and again: one running sum is off by a thousandth.
  std::vector<float> tenths(rows * columns, 0.1F);
  const Matrix input{reinterpret_cast<std::byte*>(tenths.data()), columns, 1};
  for (const Matrix& layout : {input, Matrix{input.data, 1, rows}}) {
    std::array<float, rows> sums{};
    cpu_tile_kernels().fold(add, DataType::fp32)(
        {rows, columns, 0, {reinterpret_cast<std::byte*>(sums.data()), 1, 1}, {layout}});
    for (const float sum : sums) EXPECT_NEAR(sum / (0.1F * columns), 1, 1e-5);
  }
}

}  // namespace
}  // namespace plait
