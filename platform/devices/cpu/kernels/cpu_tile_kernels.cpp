#include "platform/devices/cpu/kernels/cpu_tile_kernels.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "interfaces/collective/vocabulary.hpp"
#include "plait/error.hpp"
#include "platform/devices/cpu/kernels/tiles/fold.hpp"
#include "platform/devices/cpu/kernels/tiles/map.hpp"
#include "platform/devices/cpu/kernels/tiles/matmul.hpp"
#include "platform/devices/cpu/kernels/tiles/packed.hpp"

namespace plait {
namespace {

template <Elementwise Function>
void map_kernel(const TileCall& call) {
  map_tile(vector_loops().front(), Function, call);
}

template <Elementwise Function>
void fold_kernel(const TileCall& call) {
  fold_tile(vector_loops().front(), Function, call);
}

Matmul best_matmul(DataType type) {
  const Multiplier& multiplier = *std::ranges::find_if(
      multipliers(), [&](const Multiplier& each) { return each.takes(type); });
  return {*std::ranges::find_if(
              vector_loops(),
              [&](const VectorLoops& each) { return each.lanes <= multiplier.panel_columns; }),
          multiplier};
}

template <DataType Type>
const MatmulKernels& matmul_kernels() {
  static const Matmul matmul = best_matmul(Type);
  static constexpr MatmulKernels kernels{
      [](std::int64_t rows, std::int64_t columns) { return matmul.left_bytes(rows, columns); },
      [](std::int64_t rows, std::int64_t columns) { return matmul.right_bytes(rows, columns); },
      [](const TileCall& call) { matmul.pack_left(call); },
      [](const TileCall& call) { matmul.pack_right(call); },
      [](const TileCall& call) { matmul.multiply(call, false); },
      [](const TileCall& call) { matmul.multiply(call, true); },
      [] { return matmul.reads_left_in_place(Type); },
      [](std::int64_t row_stride, std::int64_t columns) {
        return matmul.reads_right_in_place(Type, row_stride, columns);
      }};
  return kernels;
}

class CpuTileKernels final : public TileKernels {
 public:
  /// The first look at the CPU allocates, which a kernel must not.
  CpuTileKernels() {
    vector_loops();
    panel_multipliers();
  }

  TileKernel map(Elementwise function, DataType /*input*/, DataType /*output*/) const override {
    static constexpr auto kernels = []<std::size_t... I>(std::index_sequence<I...>) {
      return std::array{map_kernel<static_cast<Elementwise>(I)>...};
    }
    (std::make_index_sequence<elementwise_traits.size()>());
    return kernels[static_cast<std::size_t>(function)];
  }

  TileKernel fold(Elementwise function, DataType /*type*/) const override {
    if (function == Elementwise::add) return fold_kernel<Elementwise::add>;
    return function == Elementwise::min ? fold_kernel<Elementwise::min>
                                        : fold_kernel<Elementwise::max>;
  }

  const MatmulKernels& matmul(DataType type) const override {
    switch (type) {
      case DataType::int8:
        return matmul_kernels<DataType::int8>();
      case DataType::int16:
        return matmul_kernels<DataType::int16>();
      case DataType::int32:
        return matmul_kernels<DataType::int32>();
      case DataType::fp16:
        return matmul_kernels<DataType::fp16>();
      case DataType::bf16:
        return matmul_kernels<DataType::bf16>();
      case DataType::fp32:
        return matmul_kernels<DataType::fp32>();
      default:
        throw Error(ErrorKind::invalid_argument,
                    "matmul takes fp32, fp16, bf16, int8, int16 or int32, not " +
                        std::string(name_of(type)));
    }
  }
};

}  // namespace

const TileKernels& cpu_tile_kernels() {
  static const CpuTileKernels kernels;
  return kernels;
}

}  // namespace plait
