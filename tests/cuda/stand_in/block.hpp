#pragma once

// Runs a kernel's blocks one after the other, each thread as a fiber. A warp runs as far as it can
// before the next begins, and their order varies, so a missing barrier gives wrong values. In
// shared memory it is a fault.

#include <array>
#include <string>
#include <vector>

#include "tests/cuda/stand_in/calls.hpp"
#include "tests/cuda/stand_in/kernels/host_calls.hpp"

namespace plait::stand_in {

constexpr int warp_size = 32;
constexpr unsigned most_block_threads = 1024;

struct Launch {
  std::string name;
  const KernelEntry* entry;
  unsigned blocks;
  unsigned threads;
  unsigned shared_bytes;
  std::vector<std::byte> argument;
};

/// Throws the card's fault.
void run_kernel(const Launch& launch);

// The rest is for a kernel's threads.

/// Abandons the kernel.
[[noreturn]] void fault(int code, std::string reason);
void check_shared(const void* at, std::size_t bytes, std::size_t alignment, bool is_write);
void check_global(const void* at, std::size_t bytes, std::size_t alignment);
/// Whether the thread that last wrote these 16 bytes has called `fence_for_groups` since.
bool is_fenced(const void* shared);

/// What each lane has brought to a meeting, or null if it is not there.
using Requests = std::array<void*, warp_size>;
/// Waits for the lanes of the mask. Then one of them calls `settle` for all.
void meet_lanes(unsigned mask, void* request, void (*settle)(const Requests&));

/// matrix_units.cpp forgets what a thread of an earlier block has begun.
void reset_units_of_thread();

}  // namespace plait::stand_in
