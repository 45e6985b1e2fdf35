// Packing pays only if each element is used several times. So tiny matrices go through plain loops,
// and a single row or column is a series of dot products, which run as fast as memory.

#include "platform/devices/cpu/product.hpp"

#include <cstring>
#include <numeric>

#include "platform/devices/cpu/kernels/tiles/matrix.hpp"

namespace plait {
namespace {

constexpr std::int64_t most_tiny_side = 4;
constexpr std::int64_t most_tiny_depth = 16;
constexpr std::int64_t least_dot_depth = 32;

float float_at(const std::byte* first, std::int64_t index) {
  float value = 0;
  std::memcpy(&value, first + (index * sizeof value), sizeof value);
  return value;
}

void go_to_next(Product& product) {
  const auto advance = [&](Matrix& matrix, std::size_t operand) {
    matrix.data += product.strides[operand] * bytes_of(matrix.type);
  };
  advance(product.call.output, 0);
  advance(product.call.inputs[0], 1);
  advance(product.call.inputs[1], 2);
}

template <int Columns>
void multiply_tiny(Product product) {
  const auto& [rows, columns, depth, output, inputs] = product.call;
  for (; product.count > 0; --product.count, go_to_next(product)) {
    for (std::int64_t row = 0; row < rows; ++row) {
      auto* to = reinterpret_cast<float*>(output.data) + (row * output.row_stride);
      std::array<float, Columns> sums{};
      for (std::int64_t k = 0; k < depth; ++k) {
        const float factor =
            float_at(inputs[0].data, (row * inputs[0].row_stride) + (k * inputs[0].column_stride));
#pragma GCC unroll 4
        for (int i = 0; i < Columns; ++i)
          sums[i] += factor * float_at(inputs[1].data,
                                       (k * inputs[1].row_stride) + (i * inputs[1].column_stride));
      }
      for (int i = 0; i < Columns; ++i) to[i] = product.adds ? to[i] + sums[i] : sums[i];
    }
  }
}

#ifdef __x86_64__
#define PLAIT_WITH_AVX2 gnu::target("avx2")
#else
#define PLAIT_WITH_AVX2
#endif

/// Its bits do not depend on the instruction set.
[[gnu::always_inline]] inline float dot_product(const std::byte* a, const std::byte* b,
                                                std::int64_t depth) {
  using Vector [[gnu::vector_size(32)]] = float;
  constexpr std::int64_t lanes = 8;
  constexpr int ways = 4;
  Vector sums[ways] = {};  // NOLINT(modernize-avoid-c-arrays): a template would drop the attribute.
  std::int64_t k = 0;
  for (; k + (ways * lanes) <= depth; k += ways * lanes) {
#pragma GCC unroll 4
    for (int way = 0; way < ways; ++way) {
      Vector x;
      Vector y;
      std::memcpy(&x, a + ((k + (way * lanes)) * sizeof(float)), sizeof x);
      std::memcpy(&y, b + ((k + (way * lanes)) * sizeof(float)), sizeof y);
      sums[way] += x * y;
    }
  }
  const Vector all = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  float total = ((all[0] + all[4]) + (all[1] + all[5])) + ((all[2] + all[6]) + (all[3] + all[7]));
  for (; k < depth; ++k) total += float_at(a, k) * float_at(b, k);
  return total;
}

[[gnu::always_inline]] inline void multiply_by_dots(const TileCall& call, bool adds) {
  for (std::int64_t row = 0; row < call.rows; ++row) {
    auto* to = reinterpret_cast<float*>(call.output.data) + (row * call.output.row_stride);
    for (std::int64_t column = 0; column < call.columns; ++column) {
      const float sum = dot_product(part_from(call.inputs[0], row, 0).data,
                                    part_from(call.inputs[1], 0, column).data, call.depth);
      to[column] = adds ? to[column] + sum : sum;
    }
  }
}

[[PLAIT_WITH_AVX2]] void multiply_by_wide_dots(const TileCall& call, bool adds) {
  multiply_by_dots(call, adds);
}

bool has_wide_dots() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx2") != 0;
#else
  return true;
#endif
}

void multiply_packed(const MatmulKernels& kernels, TileCall call, bool adds, std::byte* room) {
  auto& [left, right, none] = call.inputs;
  if (call.depth > 0 && (left.column_stride != 1 || !kernels.reads_left_in_place())) {
    kernels.pack_left({call.rows, call.depth, 0, {room}, {left}});
    left = {room, 0, 0, left.type};
    room += ir::round_up(static_cast<std::int64_t>(kernels.left_bytes(call.rows, call.depth)), 64);
  }
  if (call.depth > 0 &&
      (right.column_stride != 1 || !kernels.reads_right_in_place(right.row_stride, call.columns))) {
    kernels.pack_right({call.depth, call.columns, 0, {room}, {right}});
    right = {room, 0, 0, right.type};
  }
  (adds ? kernels.multiply_add : kernels.multiply)(call);
}

}  // namespace

std::int64_t room_for_product(const MatmulKernels& kernels, std::int64_t rows, std::int64_t depth,
                              std::int64_t columns) {
  return static_cast<std::int64_t>(kernels.left_bytes(rows, depth) + 64 +
                                   kernels.right_bytes(depth, columns));
}

void multiply(const MatmulKernels& kernels, Product product, std::byte* room) {
  const TileCall& call = product.call;
  if (call.depth == 0 && product.adds) return;
  const bool is_fp32 = call.inputs[0].type == DataType::fp32;
  if (is_fp32 && call.rows <= 2 * most_tiny_side && call.columns <= most_tiny_side &&
      call.depth <= most_tiny_depth) {
    constexpr std::array by_columns{multiply_tiny<1>, multiply_tiny<2>, multiply_tiny<3>,
                                    multiply_tiny<4>};
    return by_columns[call.columns - 1](product);
  }
  const bool is_dots = is_fp32 && std::min(call.rows, call.columns) == 1 &&
                       call.depth >= least_dot_depth && call.inputs[0].column_stride == 1 &&
                       call.inputs[1].row_stride == 1;
  for (; product.count > 0; --product.count, go_to_next(product)) {
    if (!is_dots) {
      multiply_packed(kernels, call, product.adds, room);
    } else if (has_wide_dots()) {
      multiply_by_wide_dots(call, product.adds);
    } else {
      multiply_by_dots(call, product.adds);
    }
  }
}

}  // namespace plait
