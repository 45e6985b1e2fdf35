#include "platform/shared_heap.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>

#include "platform/memory.hpp"
#include "platform/system_error.hpp"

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

}  // namespace

SharedHeap::SharedHeap()
    : capacity_(heap_capacity()), file_(create_memory_file("plait-heap", capacity_)) {}

std::shared_ptr<void> SharedHeap::allocate(std::size_t bytes) {
  if (bytes > capacity_) {
    throw_system_error(fmt::format("allocate {} bytes of shared memory", bytes), ENOMEM);
  }
  const std::size_t length = round_up_to_pages(std::max<std::size_t>(bytes, 1));
  const std::size_t offset = take_gap(length);
  std::shared_ptr<void> memory(base_.load() + offset, [heap = shared_from_this(), offset, length](
                                                          void*) { heap->free(offset, length); });
  take_pages(file(), offset, length);
  return memory;
}

std::size_t SharedHeap::take_gap(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (!mapping_) {
    mapping_ = map_file(file(), capacity_, Access::write);
    base_.store(mapping_.get(), std::memory_order_release);
  }
  std::size_t gap = 0;
  for (const auto& [offset, length] : in_use_) {
    if (offset - gap >= bytes) break;
    gap = offset + length;
  }
  if (bytes > capacity_ - gap) {
    throw_system_error(fmt::format("allocate {} more bytes of shared memory", bytes), ENOMEM);
  }
  in_use_.emplace(gap, bytes);
  return gap;
}

void SharedHeap::free(std::size_t offset, std::size_t bytes) {
  // A forked child shares these pages with its parent, which still uses them.
  if (!birthplace_.is_here()) return;
  ::fallocate(file(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
              static_cast<off_t>(bytes));
  const std::scoped_lock lock(mutex_);
  in_use_.erase(offset);
}

}  // namespace plait
