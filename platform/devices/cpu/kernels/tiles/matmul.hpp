#pragma once

#include "platform/devices/cpu/kernels/tiles/multiplier.hpp"
#include "platform/devices/cpu/kernels/tiles/vector_loops.hpp"

namespace plait {

/// What the functions of `MatmulKernels` do, for one multiplier.
class Matmul {
 public:
  /// A panel of the multiplier must be whole vectors of the loops.
  Matmul(const VectorLoops& loops, const Multiplier& multiplier)
      : loops_(loops), multiplier_(multiplier) {}

  [[nodiscard]] std::size_t left_bytes(std::int64_t rows, std::int64_t columns) const;
  [[nodiscard]] std::size_t right_bytes(std::int64_t rows, std::int64_t columns) const;
  void pack_left(const TileCall& call) const;
  void pack_right(const TileCall& call) const;
  [[nodiscard]] bool reads_left_in_place(DataType type) const;
  [[nodiscard]] bool reads_right_in_place(DataType type, std::int64_t row_stride,
                                          std::int64_t columns) const;
  void multiply(const TileCall& call, bool add) const;

 private:
  /// Packs through a dense copy that is filled up with zeros.
  void pack_right_staged(const TileCall& call, std::int64_t first_row, std::int64_t first_column,
                         std::int64_t end_column) const;
  void fill_panels(const TileCall& call, std::int64_t step, std::int64_t panel, const Matrix& from,
                   std::int64_t steps, std::int64_t panels) const;
  void multiply_on(const AmxKernels& amx, const TileCall& call, bool add) const;
  /// For a panel of which the output has only the first `columns`.
  void multiply_edge(const MicroCall& call, std::int64_t rows, std::int64_t columns) const;

  VectorLoops loops_;
  Multiplier multiplier_;
};

}  // namespace plait
