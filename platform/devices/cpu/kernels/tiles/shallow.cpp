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

struct SingleFloats {
  using Vector = float;

  static void accumulate(float& sum, float left, float right) { sum += left * right; }
};

/// Where a product's operands begin.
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
                                                  const BatchStrides& strides) {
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

template <class Isa, int Rows>
[[gnu::always_inline]] inline void multiply_lanes(const TileCall& call, std::int64_t row,
                                                  std::int64_t lane, bool adds) {
  using Vector = typename Isa::Vector;
  const auto at = [lane](const Matrix& matrix, std::int64_t down, std::int64_t across = 0) {
    return reinterpret_cast<std::uint32_t*>(matrix.data) + lane + (down * matrix.row_stride) +
           (across * matrix.column_stride);
  };
  Vector sums[Rows]{};
#pragma GCC unroll 4
  for (int i = 0; i < Rows; ++i) {
    if (adds) std::memcpy(&sums[i], at(call.output, row + i), sizeof(Vector));
  }
  for (std::int64_t k = 0; k < call.depth; ++k) {
    Vector right;
    std::memcpy(&right, at(call.inputs[1], k), sizeof right);
#pragma GCC unroll 4
    for (int i = 0; i < Rows; ++i) {
      Vector left;
      std::memcpy(&left, at(call.inputs[0], row + i, k), sizeof left);
      Isa::accumulate(sums[i], left, right);
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < Rows; ++i) std::memcpy(at(call.output, row + i), &sums[i], sizeof(Vector));
}

template <class Isa, int Rows = 4>
[[gnu::always_inline]] inline void multiply_interleaved(const TileCall& call, std::int64_t count,
                                                        bool adds) {
  constexpr std::int64_t lanes = sizeof(typename Isa::Vector) / 4;
  const TileCall own = call;
  // Those with more rows have left fewer than twice as many.
  const std::int64_t first = Rows == 4 ? 0 : own.rows - (own.rows % (2 * Rows));
  for (std::int64_t row = first; row + Rows <= own.rows; row += Rows) {
    std::int64_t lane = 0;
    for (; lane + lanes <= count; lane += lanes) multiply_lanes<Isa, Rows>(own, row, lane, adds);
    for (; lane + 4 <= count; lane += 4) multiply_lanes<PortableFloats, Rows>(own, row, lane, adds);
    for (; lane < count; ++lane) multiply_lanes<SingleFloats, Rows>(own, row, lane, adds);
  }
  if constexpr (Rows > 1) multiply_interleaved<Isa, Rows / 2>(call, count, adds);
}

struct ShallowPortably {
  template <auto Loop, class... Arguments>
  static void run(Arguments... arguments) {
    Loop(arguments...);
  }
};

#ifdef __x86_64__
struct ShallowOnAvx512 {
  template <auto Loop, class... Arguments>
  [[gnu::target("avx512f"), gnu::flatten]] static void run(Arguments... arguments) {
    Loop(arguments...);
  }
};

struct ShallowOnAvx2 {
  template <auto Loop, class... Arguments>
  [[gnu::target("avx2,fma"), gnu::flatten]] static void run(Arguments... arguments) {
    Loop(arguments...);
  }
};
#endif

template <class Target, class Isa>
constexpr ShallowLoops shallow_loops_of{
    Target::template run<multiply_bands<Isa>, const TileCall&, std::int64_t, const BatchStrides&>,
    Target::template run<multiply_interleaved<Isa>, const TileCall&, std::int64_t, bool>};

std::vector<ShallowLoops> find_shallow_loops() {
  std::vector<ShallowLoops> found;
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512f"))
    found.push_back(shallow_loops_of<ShallowOnAvx512, Avx512<float, DataType::fp32>>);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    found.push_back(shallow_loops_of<ShallowOnAvx2, Avx2<float, DataType::fp32>>);
#endif
  found.push_back(shallow_loops_of<ShallowPortably, PortableFloats>);
  return found;
}

bool is_all_fp32(const TileCall& call) {
  return call.inputs[0].type == DataType::fp32 && call.inputs[1].type == DataType::fp32;
}

}  // namespace

bool has_shallow_bands(const TileCall& call) {
  return call.depth >= 2 && call.depth <= most_shallow_depth && call.rows <= most_shallow_rows &&
         call.columns >= most_lanes && is_all_fp32(call) && call.inputs[0].column_stride == 1 &&
         call.inputs[1].column_stride == 1;
}

bool is_interleaved(const TileCall& call, const BatchStrides& strides) {
  return call.columns == 1 && strides == BatchStrides{1, 1, 1} && is_all_fp32(call);
}

std::span<const ShallowLoops> shallow_loops() {
  static const std::vector<ShallowLoops> runnable = find_shallow_loops();
  return runnable;
}

}  // namespace plait
