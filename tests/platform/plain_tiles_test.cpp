#include "platform/devices/cpu/plain_tiles.hpp"

#include <gtest/gtest.h>

#include <vector>

#include "platform/devices/cpu/kernels/cpu_tile_kernels.hpp"

namespace plait {
namespace {

/// Two rows of three whole numbers, stored by columns. What is made of them is exact.
struct SmallTile {
  SmallTile(DataType type, int seed) : bytes(6 * size_of(type)), matrix{bytes.data(), 1, 2, type} {
    for (int i = 0; i < 6; ++i) {
      const int number = ((i * seed) % 5) - 1;
      store(&bytes[i * size_of(type)], type, {static_cast<double>(number), number});
    }
  }

  std::vector<std::byte> bytes;
  Matrix matrix;
};

TEST(PlainTiles, GiveTheBitsOfTheFastOnes) {
  using enum Elementwise;
  const TileKernels& fast = cpu_tile_kernels();
  for (const TypeTraits& row : type_traits) {
    if (!has_fast_tiles(row.type)) continue;
    const SmallTile condition(DataType::uint8, 1);
    const SmallTile x(row.type, 2);
    const SmallTile y(row.type, 3);
    const auto agree = [&](TileKernel plain, TileKernel other, DataType result,
                           const Matrix& first) {
      const SmallTile got(result, 4);
      const SmallTile wanted(result, 4);
      plain({2, 3, 0, got.matrix, {first, y.matrix, x.matrix}});
      other({2, 3, 0, wanted.matrix, {first, y.matrix, x.matrix}});
      return got.bytes == wanted.bytes;
    };
    for (const Elementwise function : {cast, Elementwise::abs, sub, max, less, where}) {
      const DataType result = function == cast     ? DataType::fp32
                              : compares(function) ? DataType::uint8
                                                   : row.type;
      EXPECT_TRUE(agree(plain_tile_map(function), fast.map(function, row.type, result), result,
                        function == where ? condition.matrix : x.matrix))
          << traits_of(function).name << " of " << row.name;
    }
    for (const Elementwise function : {add, min, max})
      EXPECT_TRUE(
          agree(plain_tile_fold(function), fast.fold(function, row.type), row.type, x.matrix))
          << row.name;
  }
}

}  // namespace
}  // namespace plait
