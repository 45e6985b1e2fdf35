#include "tests/system/allocation_count.hpp"

#include <atomic>
#include <cstddef>

#include "tests/support/sanitized.hpp"

namespace {
constinit std::atomic<std::uint64_t> allocations = 0;

void count() { allocations.fetch_add(1, std::memory_order_relaxed); }
}  // namespace

std::uint64_t plait::allocation_count() { return allocations.load(); }

// The names below are those of the sanitizers and of glibc.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-*)
#pragma GCC visibility push(default)
extern "C" {

#if PLAIT_SANITIZED

void __sanitizer_malloc_hook(const volatile void* /*memory*/, std::size_t /*bytes*/) { count(); }

#else

void* __libc_malloc(std::size_t bytes);
void* __libc_calloc(std::size_t elements, std::size_t bytes);
void* __libc_realloc(void* memory, std::size_t bytes);
void* __libc_memalign(std::size_t alignment, std::size_t bytes);

void* malloc(std::size_t bytes) noexcept {
  count();
  return __libc_malloc(bytes);
}

void* calloc(std::size_t elements, std::size_t bytes) noexcept {
  count();
  return __libc_calloc(elements, bytes);
}

void* realloc(void* memory, std::size_t bytes) noexcept {
  count();
  return __libc_realloc(memory, bytes);
}

void* aligned_alloc(std::size_t alignment, std::size_t bytes) noexcept {
  count();
  return __libc_memalign(alignment, bytes);
}

#endif
}
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier, readability-*)
