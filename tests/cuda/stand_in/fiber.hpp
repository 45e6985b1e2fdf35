#pragma once

#include <cstddef>

namespace plait::stand_in {

/// Where a fiber that does not run has left its registers.
using Fiber = void*;

/// `start` must not return.
Fiber make_fiber(std::byte* stack_top, void (*start)());
/// Unlike `swapcontext`, it makes no system call.
void switch_fiber(Fiber* from, Fiber to) asm("plait_switch_fiber");

}  // namespace plait::stand_in
