#include "platform/kernels/cpu_tile_kernels.hpp"

#include <cstring>
#include <utility>

#include "interfaces/vocabulary.hpp"

namespace plait {
namespace {

std::byte* at(const Matrix& matrix, std::int64_t row, std::int64_t column) {
  return matrix.data +
         (row * matrix.row_stride + column * matrix.column_stride) * size_of(matrix.type);
}

template <Elementwise Function>
void map_each(const TileCall& call) {
  const DataType type = call.inputs[0].type;
  for (std::int64_t row = 0; row < call.rows; ++row) {
    for (std::int64_t column = 0; column < call.columns; ++column) {
      std::byte* to = at(call.output, row, column);
      if (Function == Elementwise::cast && type == call.output.type) {
        std::memmove(to, at(call.inputs[0], row, column), size_of(type));
        continue;
      }
      std::array<Number, 3> x;
      for (std::size_t i = 0; i < traits_of(Function).inputs; ++i)
        x[i] = load(at(call.inputs[i], row, column), call.inputs[i].type);
      if (Function == Elementwise::cast) x[0] = convert(x[0], type, call.output.type);
      if (Function == Elementwise::add && call.inputs[1].type != type)
        x[1] = convert(x[1], call.inputs[1].type, type);
      store(to, call.output.type, evaluate(Function, type, x[0], x[1], x[2]));
    }
  }
}

template <Elementwise Function>
void fold_each(const TileCall& call) {
  const DataType type = call.output.type;
  for (std::int64_t row = 0; row < call.rows; ++row) {
    Number total = identity_of(Function, type);
    for (std::int64_t column = 0; column < call.columns; ++column)
      total = evaluate(Function, type, total, load(at(call.inputs[0], row, column), type));
    store(at(call.output, row, 0), type, total);
  }
}

std::size_t packed_bytes(std::int64_t rows, std::int64_t columns) { return 4 * rows * columns; }

template <class Sum>
void pack(const TileCall& call) {
  auto* to = reinterpret_cast<Sum*>(call.output.data);
  for (std::int64_t row = 0; row < call.rows; ++row) {
    for (std::int64_t column = 0; column < call.columns; ++column) {
      const Number number = load(at(call.inputs[0], row, column), call.inputs[0].type);
      *to++ =
          std::is_integral_v<Sum> ? static_cast<Sum>(number.whole) : static_cast<Sum>(number.real);
    }
  }
}

template <class Sum, bool Add>
void multiply(const TileCall& call) {
  const auto* left = reinterpret_cast<const Sum*>(call.inputs[0].data);
  const auto* right = reinterpret_cast<const Sum*>(call.inputs[1].data);
  for (std::int64_t row = 0; row < call.rows; ++row) {
    Sum* sums = reinterpret_cast<Sum*>(call.output.data) + row * call.output.row_stride;
    for (std::int64_t column = 0; !Add && column < call.columns; ++column) sums[column] = 0;
    for (std::int64_t k = 0; k < call.depth; ++k) {
      for (std::int64_t column = 0; column < call.columns; ++column)
        sums[column] += left[row * call.depth + k] * right[k * call.columns + column];
    }
  }
}

template <class Sum>
constexpr MatmulKernels matmul_of{packed_bytes, packed_bytes,         pack<Sum>,
                                  pack<Sum>,    multiply<Sum, false>, multiply<Sum, true>};

class CpuTileKernels final : public TileKernels {
 public:
  TileKernel map(Elementwise function, DataType /*input*/, DataType /*output*/) const override {
    return []<std::size_t... I>(std::index_sequence<I...>) {
      return std::array<TileKernel, sizeof...(I)>{map_each<static_cast<Elementwise>(I)>...};
    }
    (std::make_index_sequence<elementwise_traits.size()>())[static_cast<std::size_t>(function)];
  }

  TileKernel fold(Elementwise function, DataType /*type*/) const override {
    if (function == Elementwise::add) return fold_each<Elementwise::add>;
    return function == Elementwise::min ? fold_each<Elementwise::min> : fold_each<Elementwise::max>;
  }

  const MatmulKernels& matmul(DataType type) const override {
    return is_float(type) ? matmul_of<float> : matmul_of<std::uint32_t>;
  }
};

}  // namespace

const TileKernels& cpu_tile_kernels() {
  static const CpuTileKernels kernels;
  return kernels;
}

}  // namespace plait
