#pragma once

#include <cstdint>

namespace plait::hccl {

/// Refuses a number that is not below the device count.
void check_device(std::int32_t device);

/// The calling thread's.
std::int32_t current_device();

}  // namespace plait::hccl
