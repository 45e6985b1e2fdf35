#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "platform/fork.hpp"

namespace plait {

/// The memory that local peers may read: one sparse file, as large as the machine's memory. So a
/// peer needs one descriptor and one mapping however many buffers there are, a buffer is named by
/// its offset, and freeing one never leaves a peer with a stale mapping. Thread-safe.
class SharedHeap : public std::enable_shared_from_this<SharedHeap> {
 public:
  SharedHeap();

  /// The lowest gap that fits, which keeps the part that peers must map small.
  std::shared_ptr<void> allocate(std::size_t bytes);

  [[nodiscard]] int file() const { return file_.get(); }

  /// -1 unless all of the bytes are in the heap.
  [[nodiscard]] std::ptrdiff_t offset_of(const void* data, std::size_t bytes) const {
    const std::byte* base = base_.load(std::memory_order_acquire);
    const std::uintptr_t offset =
        reinterpret_cast<std::uintptr_t>(data) - reinterpret_cast<std::uintptr_t>(base);
    const bool inside = base != nullptr && offset < capacity_ && bytes <= capacity_ - offset;
    return inside ? static_cast<std::ptrdiff_t>(offset) : -1;
  }

 private:
  std::size_t take_gap(std::size_t bytes);
  void free(std::size_t offset, std::size_t bytes);

  std::size_t capacity_;
  Descriptor file_;
  Birthplace birthplace_;
  std::atomic<std::byte*> base_ = nullptr;
  std::mutex mutex_;
  std::shared_ptr<std::byte> mapping_;         // Made by the first allocation.
  std::map<std::size_t, std::size_t> in_use_;  // Offset to bytes.
};

}  // namespace plait
