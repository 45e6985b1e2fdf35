#include "platform/devices/cpu/cpu_queue.hpp"

#include <cstring>

#include "platform/devices/cpu/kernels/move.hpp"
#include "platform/devices/plain_move.hpp"

namespace plait {

Ticket CpuQueue::move(DataType type, Op op, const Move& move) {
  if (const MoveKernel kernel = move_kernel(type, op)) {
    kernel(move);
  } else {
    plain_move(type, op, move);
  }
  return ++latest_;
}

Ticket CpuQueue::copy(void* to, const void* from, std::size_t bytes) {
  if (bytes != 0) std::memmove(to, from, bytes);
  return ++latest_;
}

}  // namespace plait
