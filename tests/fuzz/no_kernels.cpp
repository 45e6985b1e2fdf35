// No fuzzer reduces anything, and the real kernels take minutes to compile with sanitizers.

#include "platform/kernels/move.hpp"

namespace plait {

MoveKernel move_kernel(DataType /*type*/, Op /*op*/) { return nullptr; }

}  // namespace plait
