#pragma once

#include "plait/buffer.hpp"

namespace plait::hccl {

/// `cpu`, unless `aclrtMalloc` has given this address in another device's memory. Refuses
/// bytes that run past the end of such an allocation.
DeviceId device_of(const void* address, std::size_t bytes = 0);

}  // namespace plait::hccl
