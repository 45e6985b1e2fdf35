#pragma once

#include <cstdint>

#include "platform/devices/cpu/tile_kernels.hpp"

namespace plait {

/// Copies bit for bit between matrices of one type, with any strides.
void copy_tile(std::int64_t rows, std::int64_t columns, const Matrix& to, const Matrix& from);

}  // namespace plait
