// For the fuzzers that run no graph, since the real kernels are slow to compile with sanitizers.

#include <stdexcept>

#include "platform/kernels/cpu_tile_kernels.hpp"

namespace plait {

const TileKernels& cpu_tile_kernels() { throw std::logic_error("this fuzzer has no tile kernels"); }

}  // namespace plait
