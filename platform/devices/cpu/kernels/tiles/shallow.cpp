#include "platform/devices/cpu/kernels/tiles/shallow.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include "platform/devices/cpu/kernels/tiles/vector_loops.hpp"

#ifdef __x86_64__
#include "platform/devices/cpu/kernels/tiles/x86_multipliers.hpp"
#endif

namespace plait {
namespace {

constexpr int most_shallow_depth = 6;
constexpr std::int64_t most_shallow_rows = 8;

using Strides = std::array<std::int64_t, 3>;

/// An instruction set, as `micro_kernel.hpp` describes them.
struct PortableFloats {
  using Vector [[gnu::vector_size(16)]] = float;
  static constexpr int vectors = 2;

  static void broadcast(Vector& to, const std::uint32_t* word) {
    float value = 0;
    std::memcpy(&value, word, sizeof value);
    to = Vector{value, value, value, value};
  }
  static void accumulate(Vector& sums, const Vector& left, const Vector& right) {
    sums += left * right;
  }
};

struct ShallowBand {
  std::uint32_t* output;
  const std::uint32_t* left;
  const std::uint32_t* right;
};

template <class Isa, int Depth, int Vectors>
[[gnu::always_inline]] inline void multiply_band(const TileCall& call, const ShallowBand& first,
                                                 std::int64_t column) {
  using Vector = typename Isa::Vector;
  constexpr std::int64_t lanes = sizeof(Vector) / 4;
  Vector rights[Depth][Vectors];
#pragma GCC unroll 24
  for (int i = 0; i < Depth * Vectors; ++i)
    std::memcpy(
        &rights[i / Vectors][i % Vectors],
        first.right + (i / Vectors * call.inputs[1].row_stride) + column + (i % Vectors * lanes),
        sizeof(Vector));
  for (std::int64_t row = 0; row < call.rows; ++row) {
    Vector sums[Vectors]{};
#pragma GCC unroll 6
    for (int k = 0; k < Depth; ++k) {
      Vector factor;
      Isa::broadcast(factor, first.left + (row * call.inputs[0].row_stride) + k);
#pragma GCC unroll 4
      for (int i = 0; i < Vectors; ++i) Isa::accumulate(sums[i], factor, rights[k][i]);
    }
#pragma GCC unroll 4
    for (int i = 0; i < Vectors; ++i)
      std::memcpy(first.output + (row * call.output.row_stride) + column + (i * lanes), &sums[i],
                  sizeof(Vector));
  }
}

/// The last vector of a row may overlap the one before.
template <class Isa, int Depth = most_shallow_depth>
[[gnu::always_inline]] inline void multiply_bands(const TileCall& call, std::int64_t count,
                                                  const Strides& strides) {
  if constexpr (Depth > 2) {
    if (call.depth < Depth) return multiply_bands<Isa, Depth - 1>(call, count, strides);
  }
  constexpr std::int64_t lanes = sizeof(typename Isa::Vector) / 4;
  constexpr std::int64_t width = lanes * Isa::vectors;
  // A copy, which the stores cannot reach.
  const TileCall own = call;
  const auto words = [](const Matrix& matrix) {
    return reinterpret_cast<std::uint32_t*>(matrix.data);
  };
  for (std::int64_t done = 0; done < count; ++done) {
    const ShallowBand first{words(own.output) + (done * strides[0]),
                            words(own.inputs[0]) + (done * strides[1]),
                            words(own.inputs[1]) + (done * strides[2])};
    std::int64_t column = 0;
    for (; column + width <= own.columns; column += width)
      multiply_band<Isa, Depth, Isa::vectors>(own, first, column);
    for (; column < own.columns; column += lanes)
      multiply_band<Isa, Depth, 1>(own, first, std::min(column, own.columns - lanes));
  }
}

#ifdef __x86_64__
[[gnu::target("avx512f"), gnu::flatten]] void multiply_with_avx512(const TileCall& call,
                                                                   std::int64_t count,
                                                                   const Strides& strides) {
  multiply_bands<Avx512<float, DataType::fp32>>(call, count, strides);
}

[[gnu::target("avx2,fma"), gnu::flatten]] void multiply_with_avx2(const TileCall& call,
                                                                  std::int64_t count,
                                                                  const Strides& strides) {
  multiply_bands<Avx2<float, DataType::fp32>>(call, count, strides);
}
#endif

void multiply_portably(const TileCall& call, std::int64_t count, const Strides& strides) {
  multiply_bands<PortableFloats>(call, count, strides);
}

std::vector<ShallowLoop> find_shallow_loops() {
  std::vector<ShallowLoop> found;
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512f")) found.push_back(multiply_with_avx512);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    found.push_back(multiply_with_avx2);
#endif
  found.push_back(multiply_portably);
  return found;
}

}  // namespace

bool is_shallow(const TileCall& call) {
  const auto& [left, right, none] = call.inputs;
  return call.depth >= 2 && call.depth <= most_shallow_depth && call.rows <= most_shallow_rows &&
         call.columns >= most_lanes && left.type == DataType::fp32 &&
         right.type == DataType::fp32 && left.column_stride == 1 && right.column_stride == 1;
}

std::span<const ShallowLoop> shallow_loops() {
  static const std::vector<ShallowLoop> runnable = find_shallow_loops();
  return runnable;
}

}  // namespace plait
