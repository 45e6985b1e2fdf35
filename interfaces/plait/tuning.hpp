#pragma once

// Choosing which gradients travel together, for any framework. Graphs do this by themselves.

#include <chrono>
#include <cstdint>
#include <vector>

#include "plait/buffer.hpp"

namespace plait {

/// Each bucket's last gradient, counting from 0.
using Split = std::vector<int>;

/// Thread safety: a plain value.
struct Gradient {
  DataType type = DataType::fp32;
  std::uint64_t bytes = 0;
  /// From when the gradient before it is ready. The first one's is ignored.
  std::chrono::nanoseconds time = {};
};

}  // namespace plait
