#include "platform/os/shared_heap.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <new>

#include "platform/os/hardware.hpp"
#include "platform/os/memory.hpp"
#include "platform/os/system_error.hpp"

namespace plait {
namespace {

std::size_t heap_capacity() {
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  std::size_t bytes = static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES)) * page;
  rlimit limit{};
  if (::getrlimit(RLIMIT_FSIZE, &limit) == 0) bytes = std::min<std::size_t>(bytes, limit.rlim_cur);
  if (::getrlimit(RLIMIT_AS, &limit) == 0) bytes = std::min<std::size_t>(bytes, limit.rlim_cur / 4);
  return bytes / page * page;
}

bool punch_hole(int file, std::size_t offset, std::size_t bytes) {
  while (::fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
                     static_cast<off_t>(bytes)) != 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

bool read_at(int file, std::size_t offset, std::span<std::byte> into) {
  return ::pread(file, into.data(), into.size(), static_cast<off_t>(offset)) == std::ssize(into);
}

/// Puts a mapping in the place of another in one step, so other threads may go on using it.
bool move_mapping(void* from, std::size_t bytes, std::byte* to) {
  if (::mremap(from, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, to) != MAP_FAILED) return true;
  ::munmap(from, bytes);
  return false;
}

/// Maps a part of the file again. `MAP_FIXED` could fail with the old mapping already gone.
bool map_again(int file, std::byte* base, std::size_t begin, std::size_t end, int sharing) {
  void* fresh = ::mmap(nullptr, end - begin, PROT_READ | PROT_WRITE, sharing | MAP_NORESERVE, file,
                       static_cast<off_t>(begin));
  if (fresh == MAP_FAILED) return false;
  ::madvise(fresh, end - begin, MADV_DONTDUMP);
  return move_mapping(fresh, end - begin, base + begin);
}

[[noreturn]] void refuse_allocation(std::size_t bytes) {
  throw_system_error(fmt::format("allocate {} bytes of shared memory", bytes), ENOMEM);
}

}  // namespace

SharedHeap::SharedHeap(std::size_t most_copied_bytes)
    : capacity_(heap_capacity()),
      most_copied_bytes_(most_copied_bytes),
      owners_cpus_(allowed_cpus()),
      file_(create_memory_file("plait-heap", capacity_)),
      frees_pages_(punch_hole(file(), 0, 1)) {}

std::shared_ptr<void> SharedHeap::allocate(std::size_t bytes) {
  if (bytes > capacity_) refuse_allocation(bytes);
  const std::size_t length = round_up_to_pages(std::max<std::size_t>(bytes, 1));
  std::unique_lock lock(mutex_);
  if (frees_pages_ && !is_inherited_) {
    release_retired_now_and_then();
    if (std::shared_ptr<void> memory = allocate_in_file(lock, length)) return memory;
    // Gaps below the floor are of no use, and must not count as taken.
    if (floor_ == 0) refuse_allocation(length);
  }
  return allocate_privately(lock, length);
}

// Both unlock before they make the pointer, which frees the buffer if it cannot be made.
std::shared_ptr<void> SharedHeap::allocate_in_file(std::unique_lock<std::mutex>& lock,
                                                   std::size_t bytes) {
  if (!mapping_) {
    mapping_ = map_file(file(), capacity_, Access::write);
    prefer_node_of(owners_cpus_, mapping_.get(), capacity_);
    gaps_.give(0, capacity_);
    base_.store(mapping_.get(), std::memory_order_release);
  }
  const std::optional<std::size_t> gap = gaps_.take(bytes);
  if (!gap) return nullptr;
  const std::size_t offset = *gap;
  buffers_.emplace(offset, bytes);
  bytes_above_floor_ += bytes;
  const auto free_it = [heap = shared_from_this(), offset, bytes, first = descendants_.next_fork()](
                           void*) { heap->free(offset, bytes, first); };
  lock.unlock();
  std::shared_ptr<void> memory(base_.load() + offset, free_it);
  take_pages(file(), offset, bytes);
  return memory;
}

std::shared_ptr<void> SharedHeap::allocate_privately(std::unique_lock<std::mutex>& lock,
                                                     std::size_t bytes) {
  PrivateHeap& pages = private_heap_ ? *private_heap_ : private_heap_.emplace(capacity_);
  std::byte* data = pages.allocate(bytes);
  if (data == nullptr) refuse_allocation(bytes);
  lock.unlock();
  return {data, [heap = shared_from_this(), &pages, bytes](std::byte* start) {
            const std::scoped_lock again(heap->mutex_);
            pages.free(start, bytes);
          }};
}

void SharedHeap::free(std::size_t offset, std::size_t bytes, std::int64_t first_fork) noexcept {
  const std::scoped_lock lock(mutex_);
  const bool is_frozen = offset < floor_;
  // The pages that this process has written since are its own.
  if (is_frozen) ::madvise(mapping_.get() + offset, bytes, MADV_DONTNEED);
  if (is_inherited_) return;
  const Forks forks{first_fork, descendants_.next_fork()};
  if (is_frozen && descendants_.any_left(forks.first, forks.second)) {
    try {
      retired_[forks].push_back(offset);
    } catch (const std::bad_alloc&) {
      return;  // It stays taken.
    }
  } else {
    release(offset);
  }
  release_retired_now_and_then();
}

void SharedHeap::release(std::size_t offset) noexcept {
  const auto buffer = buffers_.find(offset);
  const std::size_t bytes = buffer->second;
  // A filter on system calls may come late. The range is not zero then, and so stays taken.
  frees_pages_ = frees_pages_ && punch_hole(file(), offset, bytes);
  if (!frees_pages_) return;
  buffers_.erase(buffer);
  if (offset < floor_) {
    lower_floor();
  } else {
    bytes_above_floor_ -= bytes;
    gaps_.give(offset, bytes);
  }
}

void SharedHeap::release_retired() noexcept {
  calls_since_release_ = 0;
  std::erase_if(retired_, [&](const auto& group) {
    const auto& [forks, offsets] = group;
    if (descendants_.any_left(forks.first, forks.second)) return false;
    for (const std::size_t offset : offsets) release(offset);
    return true;
  });
}

void SharedHeap::release_retired_now_and_then() noexcept {
  constexpr std::size_t questions_per_call = 8;
  if (++calls_since_release_ * questions_per_call >= retired_.size()) release_retired();
}

void SharedHeap::lower_floor() noexcept {
  const std::size_t old = floor_;
  const std::size_t lowered = end_below(old);
  if (lowered == old || !map_again(file(), mapping_.get(), lowered, old, MAP_SHARED)) return;
  floor_ = lowered;
  gaps_.give(lowered, old - lowered);
}

std::size_t SharedHeap::end_below(std::size_t offset) const {
  auto buffer = buffers_.lower_bound(offset);
  if (buffer == buffers_.begin()) return 0;
  --buffer;
  return buffer->first + buffer->second;
}

void SharedHeap::before_fork() noexcept {
  mutex_.lock();
  if (is_inherited_) return;
  release_retired();
  const std::size_t end = end_below(capacity_);
  if (end > floor_ && (bytes_above_floor_ > most_copied_bytes_ || !copy_for_child(end)))
    freeze(end);
  if (floor_ > 0) descendants_.before_fork();
}

void SharedHeap::after_fork_in_parent() noexcept {
  if (!childs_copy_.empty()) ::munmap(childs_copy_.data(), childs_copy_.size());
  childs_copy_ = {};
  if (!is_inherited_) descendants_.after_fork_in_parent();
  mutex_.unlock();
}

void SharedHeap::after_fork_in_child() noexcept {
  if (!childs_copy_.empty())
    move_mapping(childs_copy_.data(), childs_copy_.size(), mapping_.get() + floor_);
  childs_copy_ = {};
  floor_ = capacity_;
  is_inherited_ = true;
  mutex_.unlock();
}

bool SharedHeap::copy_for_child(std::size_t end) noexcept {
  const std::size_t begin = floor_;
  void* copy = ::mmap(nullptr, end - begin, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (copy == MAP_FAILED) return false;
  childs_copy_ = {static_cast<std::byte*>(copy), end - begin};
  for (auto buffer = buffers_.lower_bound(begin); buffer != buffers_.end(); ++buffer) {
    const auto [offset, bytes] = *buffer;
    // Reading through the mapping would take a fault for each page that is still untouched.
    if (!read_at(file(), offset, childs_copy_.subspan(offset - begin, bytes))) {
      ::munmap(copy, std::exchange(childs_copy_, {}).size());
      return false;
    }
  }
  return true;
}

void SharedHeap::freeze(std::size_t end) noexcept {
  // The floor rises first, so whoever has written to a page of its own finds it below the floor.
  const std::size_t begin = floor_.exchange(end);
  map_again(file(), mapping_.get(), begin, end, MAP_PRIVATE);
  gaps_.drop_below(end);
  bytes_above_floor_ = 0;
}

}  // namespace plait
