#include <gtest/gtest.h>

#include <cmath>

#include "plait/error.hpp"
#include "platform/devices/cpu/kernels/cpu_tile_kernels.hpp"
#include "platform/devices/cpu/kernels/tiles/matmul.hpp"
#include "platform/devices/cpu/kernels/tiles/micro_kernel.hpp"
#include "tests/platform/amx_model.hpp"
#include "tests/platform/fenced_tile.hpp"

namespace plait {
namespace {

using enum DataType;

constexpr std::array matmul_types{fp32, fp16, bf16, int8, int16, int32};

/// The AVX-512 instructions in scalar code, so that any CPU can test their layouts.
template <class Sum, DataType Element>
struct StandIn {
  using Vector [[gnu::vector_size(64)]] = Sum;
  static constexpr int rows = 6;
  static constexpr int vectors = 4;
  static constexpr DataType element = Element;
  static constexpr bool biased = Element == int8;

  [[gnu::noinline]] static void broadcast(Vector& to, const std::uint32_t* word) {
    for (std::size_t i = 0; i < 16; ++i)
      std::memcpy(reinterpret_cast<std::byte*>(&to) + 4 * i, word, 4);
  }

  [[gnu::noinline]] static void accumulate(Vector& sums, const Vector& left, const Vector& right) {
    constexpr std::size_t bytes = size_of(Element);
    for (std::size_t i = 0; i < 64; i += bytes) {
      const std::byte* a = reinterpret_cast<const std::byte*>(&left) + i;
      const std::byte* b = reinterpret_cast<const std::byte*>(&right) + i;
      if constexpr (Element == bf16) {
        std::array<float, 2> factors{};
        std::memcpy(reinterpret_cast<std::byte*>(factors.data()) + 2, a, 2);
        std::memcpy(reinterpret_cast<std::byte*>(factors.data()) + 6, b, 2);
        sums[i / 4] += factors[0] * factors[1];
      } else {
        sums[i / 4] += static_cast<std::int8_t>(*a) * static_cast<std::uint8_t>(*b);
      }
    }
  }

  template <class Isa, int Rows, int Vectors>
  static void run(const MicroCall& call) {
    multiply_panel<Isa, Rows, Vectors>(call);
  }
};

/// Gives `MatmulKernels` the members of `Matmul`.
struct Offered : MatmulKernels {
  bool reads_left_in_place(DataType /*type*/) const { return MatmulKernels::reads_left_in_place(); }
  bool reads_right_in_place(DataType /*type*/, std::int64_t stride, std::int64_t columns) const {
    return MatmulKernels::reads_right_in_place(stride, columns);
  }
  void multiply(const TileCall& call, bool add) const {
    (add ? multiply_add : MatmulKernels::multiply)(call);
  }
};

struct Extents {
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
};

/// Floats are small whole numbers, so that their sums are exact. Integers are often extreme.
void fill(FencedTile& tile, Random& random) {
  const std::uint64_t least = std::uint64_t{1} << (8 * size_of(tile.matrix.type) - 1);
  tile.fill([&] {
    const std::uint64_t bits = random() % 2 == 0 ? random() : least - random() % 2;
    return Number{static_cast<double>(random() % 201) - 100, static_cast<std::int64_t>(bits)};
  });
}

template <class Kernels>
void check(const Kernels& kernels, DataType type, Extents extents, bool add, Random& random) {
  const auto [rows, depth, columns] = extents;
  const auto any_order = [&] {
    return random() % 2 == 0 ? Order::padded : any_input_order(random);
  };
  FencedTile left(type, rows, depth, any_order(), random);
  FencedTile right(type, depth, columns, any_order(), random);
  FencedTile output(is_float(type) ? fp32 : int32, rows, columns, Order::padded, random);
  for (FencedTile* tile : {&left, &right, &output}) fill(*tile, random);
  FencedTile packed_left(uint8, 1, kernels.left_bytes(rows, depth), Order::dense, random);
  FencedTile packed_right(uint8, 1, kernels.right_bytes(depth, columns), Order::dense, random);
  // Padding that is left unwritten is then NaN, which even a factor of 0 does not hide.
  std::memset(packed_left.matrix.data, 0xFF, kernels.left_bytes(rows, depth));
  std::memset(packed_right.matrix.data, 0xFF, kernels.right_bytes(depth, columns));
  const std::vector<Number> a = left.numbers();
  const std::vector<Number> b = right.numbers();
  const std::vector<Number> before = add ? output.numbers() : std::vector<Number>(rows * columns);

  // The dispatcher leaves out a copy of nothing.
  if (depth > 0) {
    kernels.pack_left({rows, depth, 0, packed_left.matrix, {left.matrix}});
    kernels.pack_right({depth, columns, 0, packed_right.matrix, {right.matrix}});
  }
  const bool may_skip = random() % 2 == 0;
  const auto operand = [&](const FencedTile& plain, const FencedTile& packed, bool in_place) {
    return may_skip && in_place && plain.matrix.column_stride == 1 ? plain.matrix
                                                                   : Matrix{packed.matrix.data};
  };
  kernels.multiply(
      {rows,
       columns,
       depth,
       output.matrix,
       {operand(left, packed_left, kernels.reads_left_in_place(type)),
        operand(right, packed_right,
                kernels.reads_right_in_place(type, right.matrix.row_stride, columns))}},
      add);

  for (std::int64_t i = 0; i < rows * columns; ++i) {
    double real = before[i].real;
    auto whole = static_cast<std::uint32_t>(before[i].whole);
    for (std::int64_t k = 0; k < depth; ++k) {
      const Number x = a[i / columns * depth + k];
      const Number y = b[k * columns + i % columns];
      real += x.real * y.real;
      whole += static_cast<std::uint32_t>(x.whole * y.whole);
    }
    const Number actual = output.at(i / columns, i % columns);
    ASSERT_TRUE(actual.real == real && actual.whole == static_cast<std::int32_t>(whole))
        << name_of(type) << ", element " << i << " of " << rows << 'x' << depth << 'x' << columns;
  }
  for (FencedTile* tile : {&output, &packed_left, &packed_right})
    ASSERT_TRUE(tile->erase_and_check_canaries());
}

void check_edges(const Multiplier& multiplier) {
  SCOPED_TRACE(multiplier.name);
  Random random(multiplier.name.size());
  for (const VectorLoops& loops : vector_loops()) {
    if (loops.lanes > multiplier.panel_columns) continue;
    SCOPED_TRACE(loops.name);
    for (const DataType type : matmul_types) {
      if (!multiplier.takes(type)) continue;
      const Matmul matmul(loops, multiplier);
      for (std::int64_t rows = 0; rows < 20; ++rows) {
        const std::int64_t depth = random() % (rows % 3 == 0 ? 5 : 40);
        check(matmul, type, {rows, depth, static_cast<std::int64_t>(random() % 140)},
              random() % 2 == 0, random);
      }
      check(matmul, type, {2, 531, 35}, true, random);
      for (int i = 0; i < 8; ++i)
        check(matmul, type, {7, 9, multiplier.panel_columns / (1 + i % 2)}, i > 3, random);
      check(matmul, type, {3, 0, 35}, false, random);
    }
  }
}

TEST(TileMatmul, EveryMultiplierOfThisCpuMatchesATripleLoop) {
  for (const Multiplier& multiplier : multipliers()) check_edges(multiplier);
}

TEST(TileMatmul, TheLayoutForBf16DotProductsMatchesATripleLoop) {
  check_edges(multiplier_of<StandIn<float, bf16>>("bf16 stand-in"));
}

TEST(TileMatmul, TheLayoutForUnsignedBySignedBytesMatchesATripleLoop) {
  check_edges(multiplier_of<StandIn<std::uint32_t, int8>>("int8 stand-in"));
}

TEST(TileMatmul, AmxTakesBf16AndInt8AndMatchesATripleLoopOnItsModel) {
  Random random(multipliers().size());
  for (Multiplier multiplier : {multiplier_of<StandIn<float, bf16>>("bf16 on AMX"),
                                multiplier_of<StandIn<std::uint32_t, int8>>("int8 on AMX")}) {
    multiplier.amx = AmxModel::find;
    const Matmul matmul(vector_loops().front(), multiplier);
    for (const Extents extents :
         {Extents{8, 1, 1}, {16, 64, 16}, {32, 128, 64}, {51, 131, 83}, {33, 70, 113}}) {
      for (const bool add : {false, true}) {
        AmxModel::releases = 0;
        check(matmul, multiplier.element, extents, add, random);
        EXPECT_GT(AmxModel::releases, 0);
      }
    }
  }
}

void check_unpacked(void (*loop)(const TileCall&, bool), Extents extents, Order right_order,
                    Random& random) {
  const auto [rows, depth, columns] = extents;
  const bool add = random() % 2 == 0;
  FencedTile left(fp32, rows, depth, Order::padded, random);
  FencedTile right(fp32, depth, columns, right_order, random);
  FencedTile output(fp32, rows, columns, Order::padded, random);
  for (FencedTile* tile : {&left, &right, &output}) fill(*tile, random);
  const std::vector<Number> a = left.numbers();
  const std::vector<Number> b = right.numbers();
  const std::vector<Number> before = output.numbers();
  Prefetcher prefetcher;
  for (const std::uintptr_t unmapped : {64, 8192}) prefetcher.add(unmapped, 4000);
  loop({rows, columns, depth, output.matrix, {left.matrix, right.matrix}, &prefetcher}, add);
  for (std::int64_t i = 0; i < rows * columns; ++i) {
    double sum = add ? before[i].real : 0;
    for (std::int64_t k = 0; k < depth; ++k)
      sum += a[i / columns * depth + k].real * b[k * columns + i % columns].real;
    ASSERT_EQ(output.at(i / columns, i % columns).real, sum)
        << "element " << i << " of " << rows << 'x' << depth << 'x' << columns;
  }
  ASSERT_TRUE(output.erase_and_check_canaries());
}

TEST(TileMatmul, ProductsThatPackNothingMatchATripleLoop) {
  Random random(multipliers().size());
  for (const VectorLoops& loops : vector_loops()) {
    SCOPED_TRACE(loops.name);
    for (std::int64_t i = 0; i < 49; ++i) {
      const auto more = static_cast<std::int64_t>(random() % 80);
      check_unpacked(loops.dots, {1 + i % 7, loops.lanes + more, 1 + i / 7}, Order::column_major,
                     random);
      check_unpacked(loops.few_rows, {1 + i % 4, more % 19, 2 * loops.lanes * (1 + i % 5)},
                     Order::padded, random);
    }
  }
}

TEST(TileMatmul, TheOfferedKernelsMultiplyOperandsOfSeveralBlocks) {
  Random random(multipliers().size());
  for (const DataType type : matmul_types) {
    for (const bool add : {false, true}) {
      check(Offered{cpu_tile_kernels().matmul(type)}, type, {9, 301, add ? 50 : 520}, add, random);
    }
  }
}

TEST(TileMatmul, PackedRoomNeverFallsAsAnOperandGrows) {
  for (const DataType type : matmul_types) {
    const MatmulKernels& kernels = cpu_tile_kernels().matmul(type);
    for (const auto bytes : {kernels.left_bytes, kernels.right_bytes}) {
      for (std::int64_t extent = 0; extent < 300; ++extent) {
        ASSERT_LE(bytes(extent, 33), bytes(extent + 1, 33));
        ASSERT_LE(bytes(33, extent), bytes(33, extent + 1));
      }
    }
  }
}

TEST(TileMatmul, OtherTypesAreRefused) {
  EXPECT_THROW(static_cast<void>(cpu_tile_kernels().matmul(fp64)), Error);
}

}  // namespace
}  // namespace plait
