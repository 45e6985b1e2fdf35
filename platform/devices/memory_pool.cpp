#include "platform/devices/memory_pool.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace plait {

MemoryPool::Block MemoryPool::take(std::size_t bytes) {
  Block block;
  {
    const std::scoped_lock lock(mutex_);
    if (const auto largest = std::ranges::max_element(free_, {}, &Block::bytes);
        largest != free_.end()) {
      block = std::move(*largest);
      free_.erase(largest);
    }
  }
  if (block.bytes >= bytes) return block;
  block = {};
  // Up to an eighth more, so that sizes which grow a little with each run seldom need a new block.
  const std::size_t unit = std::max<std::size_t>(std::bit_floor(bytes) / 8, 4096);
  bytes = (bytes + unit - 1) / unit * unit;
  return {allocate_(bytes), bytes};
}

void MemoryPool::give_back(Block& block) noexcept {
  if (!block.memory) return;
  try {
    const std::scoped_lock lock(mutex_);
    free_.push_back(std::exchange(block, {}));
  } catch (const std::bad_alloc&) {
    // The block is freed instead.
  }
}

void MemoryPool::trim() {
  const std::scoped_lock lock(mutex_);
  free_.clear();
}

}  // namespace plait
