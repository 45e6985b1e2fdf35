#include "platform/devices/cpu/plain_tiles.hpp"

#include <algorithm>
#include <utility>

#include "platform/devices/cpu/kernels/tiles/matrix.hpp"

namespace plait {
namespace {

Number element_of(const Matrix& matrix, std::int64_t row, std::int64_t column) {
  return load(part_from(matrix, row, column).data, matrix.type);
}

void map_elements(Elementwise function, const TileCall& call) {
  const std::size_t inputs = traits_of(function).inputs;
  const DataType type = compares(function) ? call.inputs[0].type : call.output.type;
  for (std::int64_t row = 0; row < call.rows; ++row) {
    for (std::int64_t column = 0; column < call.columns; ++column) {
      std::array<Number, 3> operands{};
      for (std::size_t i = 0; i < inputs; ++i) {
        const Number given = element_of(call.inputs[i], row, column);
        operands[i] = function == Elementwise::where && i == 0
                          ? given
                          : convert(given, call.inputs[i].type, type);
      }
      store(part_from(call.output, row, column).data, call.output.type,
            evaluate(function, type, operands[0], operands[1], operands[2]));
    }
  }
}

void fold_elements(Elementwise function, const TileCall& call) {
  const DataType type = call.output.type;
  for (std::int64_t row = 0; row < call.rows; ++row) {
    Number total = identity_of(function, type);
    for (std::int64_t column = 0; column < call.columns; ++column)
      total = evaluate(function, type, total, element_of(call.inputs[0], row, column));
    store(part_from(call.output, row, 0).data, type, total);
  }
}

template <void (*Loop)(Elementwise, const TileCall&), std::size_t... I>
TileKernel loop_for(Elementwise function, std::index_sequence<I...> /*functions*/) {
  constexpr std::array<TileKernel, sizeof...(I)> loops{
      [](const TileCall& call) { Loop(static_cast<Elementwise>(I), call); }...};
  return loops.at(static_cast<std::size_t>(function));
}

}  // namespace

bool has_fast_tiles(DataType type) {
  using enum DataType;
  constexpr std::array known{int8,   int16,  int32, int64, uint8, uint16,
                             uint32, uint64, fp16,  bf16,  fp32,  fp64};
  return std::ranges::count(known, type) > 0;
}

TileKernel plain_tile_map(Elementwise function) {
  return loop_for<map_elements>(function, std::make_index_sequence<elementwise_traits.size()>());
}

TileKernel plain_tile_fold(Elementwise function) {
  return loop_for<fold_elements>(function, std::make_index_sequence<elementwise_traits.size()>());
}

}  // namespace plait
