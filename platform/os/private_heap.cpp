#include "platform/os/private_heap.hpp"

#include <sys/mman.h>

#include <cstring>

#include "platform/os/memory.hpp"

namespace plait {

PrivateHeap::PrivateHeap(std::size_t capacity) : mapping_(map_sparse(capacity)) {
  gaps_.give(0, capacity);
}

std::byte* PrivateHeap::allocate(std::size_t bytes) {
  const std::optional<std::size_t> offset = gaps_.take(bytes);
  return offset ? mapping_.get() + *offset : nullptr;
}

void PrivateHeap::free(std::byte* data, std::size_t bytes) noexcept {
  // The kernel keeps pages that the host has locked.
  if (::madvise(data, bytes, MADV_DONTNEED) != 0) std::memset(data, 0, bytes);
  gaps_.give(static_cast<std::size_t>(data - mapping_.get()), bytes);
}

}  // namespace plait
