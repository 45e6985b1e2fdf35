#pragma once

#include "interfaces/graph/kernel.hpp"

namespace plait {

/// How many of the operations after a product with panels its micro-kernels can do, while the sums
/// are in registers: up to two additions and then a relu, of which the last writes main memory.
std::size_t epilogue_length(const ir::Kernel& kernel, const ir::Operation& product);

}  // namespace plait
