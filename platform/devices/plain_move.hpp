#pragma once

#include "interfaces/device/move_kernel.hpp"
#include "plait/buffer.hpp"

namespace plait {

/// Runs a move in the host's memory, one element at a time, for any type that has a row of traits.
/// Throws for a bitwise operation on floats.
void plain_move(DataType type, Op op, const Move& move);

}  // namespace plait
