#pragma once

#include "interfaces/device/move_kernel.hpp"

namespace plait {

/// The `avg` of integers of 8 to 64 bits: their exact sum over the divisor, rounded towards zero.
/// It is scalar code, as few instruction sets divide vectors of integers.
template <class T>
void integer_average(const Move& move);

}  // namespace plait
