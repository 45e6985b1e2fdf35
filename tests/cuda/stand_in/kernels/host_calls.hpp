#pragma once

// What a compiled kernel and the stand-in know of each other. It includes nothing, so that a kernel
// compiles quickly.

#pragma GCC visibility push(default)

namespace plait::stand_in {

struct Triple {
  unsigned x, y, z;
};

struct Place {
  Triple thread, block, block_size, grid_size;
  char* shared;
};

/// A module exports one for its kernel.
struct KernelEntry {
  void (*run)(const void* argument);
  unsigned long argument_bytes;
  unsigned most_threads;
};

/// That of the thread which runs.
extern Place place;

void check_atomic(const void* at, unsigned long bytes);
/// Returns how many threads said yes.
int meet_block(int barrier, bool vote);
void meet_warp(unsigned mask);
unsigned long long shuffle(unsigned mask, unsigned long long value, int source_lane);
unsigned ballot(unsigned mask, bool vote);

// kernels/machine.cuh of the product says what these do.
float widen_half(unsigned short bits);
unsigned short narrow(float value, bool is_bf16);
void begin_copy(void* shared, const void* global, int bytes);
void end_copies();
void load_matrices(unsigned* into, const void* row, bool is_transposed);
void add_warp_product(float* sums, const unsigned* left, unsigned right_low, unsigned right_high,
                      bool is_bf16);
void fence_for_groups();
void fence_group_registers();
void begin_group_product(float* sums, const unsigned* left, const char* right, bool adds,
                         bool is_bf16, bool lines_are_depths);
void end_group_products();

}  // namespace plait::stand_in

#pragma GCC visibility pop
