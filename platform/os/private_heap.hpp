#pragma once

#include <cstddef>
#include <memory>

#include "platform/os/free_ranges.hpp"

namespace plait {

/// Zeroed pages of this process alone. All lie in one mapping, since a process may have only
/// `vm.max_map_count` of those. Sizes are whole pages. Not thread-safe.
class PrivateHeap {
 public:
  explicit PrivateHeap(std::size_t capacity);

  /// Null if there is no room.
  std::byte* allocate(std::size_t bytes);
  void free(std::byte* data, std::size_t bytes) noexcept;

 private:
  std::shared_ptr<std::byte> mapping_;
  FreeRanges gaps_;
};

}  // namespace plait
