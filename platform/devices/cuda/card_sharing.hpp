#pragma once

// Memory on a card that other ranks of the host read: by CUDA IPC, or by its address if they are
// threads of this process, in which a handle cannot be opened. The functions are `Device`'s.

#include "interfaces/device/device.hpp"
#include "platform/devices/cuda/card.hpp"

namespace plait::cuda {

/// From the environment.
Sharing sharing_settings();

std::shared_ptr<void> allocate_shared(Card& card, std::size_t bytes, MemoryKey& key);
std::shared_ptr<const void> map_shared(Card& card, const MemoryKey& key, std::size_t bytes);

}  // namespace plait::cuda
