#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "platform/devices/cpu/kernels/tiles/vector_loops.hpp"

namespace plait {

/// The loop that converts in one step, or null.
TileKernel conversion_loop(const VectorLoops& loops, DataType from, DataType to);

/// A small buffer, through which a block of an operand gets the type and layout that a loop needs.
class Stage {
 public:
  static constexpr std::int64_t room_bytes = 4096;

  /// What a loop accepts.
  enum class Layout : std::uint8_t {
    /// A column stride of 1.
    rows,
    /// A column stride of 1 or 0.
    rows_or_repeats,
    /// One run without gaps, with room for at least a vector.
    run,
  };

  /// Whether a loop on `type` can work on the block where it lies.
  static bool suits(const Matrix& block, std::int64_t rows, std::int64_t columns, DataType type,
                    Layout layout);

  /// The block as `type`: itself if it suits, and otherwise a copy, which must fit.
  Matrix read(const VectorLoops& loops, const Matrix& block, std::int64_t rows,
              std::int64_t columns, DataType type, Layout layout);

  /// The buffer as rows without gaps.
  Matrix dense(std::int64_t columns, DataType type) { return {room_.data(), columns, 1, type}; }

  /// Delivers what a loop wrote into `dense(columns, type)`.
  void write(const VectorLoops& loops, const Matrix& block, std::int64_t rows, std::int64_t columns,
             DataType type);

 private:
  /// Gives defined values to the lanes that a very small block leaves over.
  void gather(const Matrix& block, std::int64_t rows, std::int64_t columns);

  alignas(64) std::array<std::byte, room_bytes> room_;
};

}  // namespace plait
