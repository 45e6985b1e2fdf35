#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "interfaces/host/descriptor.hpp"
#include "interfaces/host/heap.hpp"
#include "platform/os/descendants.hpp"
#include "platform/os/fork.hpp"
#include "platform/os/fork_observer.hpp"
#include "platform/os/free_ranges.hpp"
#include "platform/os/private_heap.hpp"

namespace plait {

/// The memory that local peers may read: one sparse file, as large as the machine's memory. So a
/// peer needs one descriptor and one mapping however many buffers there are, a buffer is named by
/// its offset, and freeing one never leaves a peer with a stale mapping. Thread-safe.
///
/// Across a fork, buffers behave like any other memory: neither process sees what the other writes
/// or frees. If they are small together, the child gets a copy. Otherwise they are *frozen*: the
/// file keeps what they held, both processes map it copy-on-write, and peers can no longer read
/// them. Frozen buffers lie below the *floor*, and new ones above it. One that is freed is
/// *retired* until the children that may read it have ended, and the floor sinks as they go.
///
/// If the thread that makes the heap is pinned to one NUMA node, the buffers lie on that node.
///
/// Where the file's pages cannot be given back, as under gVisor, buffers are private memory.
class SharedHeap final : public Heap,
                         public std::enable_shared_from_this<SharedHeap>,
                         private ForkObserver {
 public:
  /// A fork copies at most `most_copied_bytes`.
  explicit SharedHeap(std::size_t most_copied_bytes = std::size_t{64} << 20U);

  std::shared_ptr<void> allocate(std::size_t bytes) override;

  [[nodiscard]] int file() const override { return file_.get(); }

  /// -1 unless the file has all of these bytes, as they were last written. A fork on another thread
  /// may change the answer to -1 at any time.
  [[nodiscard]] std::ptrdiff_t offset_of(const void* data, std::size_t bytes) const override {
    const std::byte* base = base_.load(std::memory_order_acquire);
    const std::uintptr_t offset =
        reinterpret_cast<std::uintptr_t>(data) - reinterpret_cast<std::uintptr_t>(base);
    const bool inside = base != nullptr && offset < capacity_ && bytes <= capacity_ - offset;
    return inside && offset >= floor_.load() ? static_cast<std::ptrdiff_t>(offset) : -1;
  }

 private:
  /// The forks that a buffer has lived through: the first, and one beyond the last.
  using Forks = std::pair<std::int64_t, std::int64_t>;

  std::shared_ptr<void> allocate_in_file(std::unique_lock<std::mutex>& lock, std::size_t bytes);
  std::shared_ptr<void> allocate_privately(std::unique_lock<std::mutex>& lock, std::size_t bytes);
  void free(std::size_t offset, std::size_t bytes, std::int64_t first_fork) noexcept;
  void release(std::size_t offset) noexcept;
  void release_retired() noexcept;
  void release_retired_now_and_then() noexcept;
  void lower_floor() noexcept;
  /// Where the last buffer that begins below `offset` ends, or 0.
  [[nodiscard]] std::size_t end_below(std::size_t offset) const;

  void before_fork() noexcept override;
  void after_fork_in_parent() noexcept override;
  void after_fork_in_child() noexcept override;
  bool copy_for_child(std::size_t end) noexcept;
  void freeze(std::size_t end) noexcept;

  std::size_t capacity_;
  std::atomic<std::byte*> base_ = nullptr;
  std::atomic<std::size_t> floor_ = 0;
  std::size_t most_copied_bytes_;
  std::vector<int> owners_cpus_;
  Descriptor file_;

  std::mutex mutex_;  // Held across a fork.
  bool frees_pages_;
  bool is_inherited_ = false;
  std::shared_ptr<std::byte> mapping_;          // Made by the first allocation.
  std::map<std::size_t, std::size_t> buffers_;  // Offset to bytes, with the retired ones.
  std::size_t bytes_above_floor_ = 0;
  FreeRanges gaps_;  // Above the floor.
  std::map<Forks, std::vector<std::size_t>> retired_;
  std::size_t calls_since_release_ = 0;
  Descendants descendants_{file_.get()};
  std::span<std::byte> childs_copy_;
  std::optional<PrivateHeap> private_heap_;
  ForkSubscription subscription_{*this};
};

}  // namespace plait
