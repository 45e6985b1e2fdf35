#pragma once

#include <cstddef>
#include <vector>

#include "apps/cli/measure/workload.hpp"

namespace plait {

/// What one call reads and must write on one rank, in elements. This is the benchmarks' reference
/// for where data goes.
struct Layout {
  /// A stretch of the output: `count` elements of a rank's input, or of the reduction of all
  /// inputs, from index `first` on.
  struct Piece {
    int source = 0;
    std::size_t first = 0;
    std::size_t count = 0;
  };

  /// The whole buffer, which is the size that nccl-tests reports. Equal blocks round it down.
  std::size_t whole = 0;
  /// The count that nccl-tests reports: one block where blocks are equal, and otherwise the whole.
  std::size_t count = 0;
  std::size_t input_count = 0;
  std::vector<Piece> output;
  /// Where input and output begin in the one buffer of an in-place call.
  std::size_t input_offset = 0;
  std::size_t output_offset = 0;
  /// The uneven forms' block for each rank. For all-to-all, one such row for each sender.
  std::vector<std::size_t> blocks;

  [[nodiscard]] std::size_t output_count() const;
};

/// The layout for a buffer of `elements`; no input or output is larger than that.
Layout lay_out(const Workload& workload, std::size_t elements, bool in_place);

/// nccl-tests' ratio of bus bandwidth to algorithm bandwidth.
double bus_factor(const Workload& workload);

}  // namespace plait
