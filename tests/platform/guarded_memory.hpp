#pragma once

// Memory that shows a stray read or write.

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

namespace plait {

/// Elements at a chosen distance from a cache line, between guard bytes.
class Guarded {
 public:
  Guarded(std::span<const std::uint64_t> elements, std::size_t width, std::size_t misalignment)
      : bytes_(elements.size() * width), storage_(bytes_ + 4 * line, guard) {
    start_ = line + (misalignment - reinterpret_cast<std::uintptr_t>(storage_.data())) % line;
    for (std::size_t i = 0; i < elements.size(); ++i) {
      std::memcpy(data() + i * width, &elements[i], width);
    }
  }

  std::byte* data() { return storage_.data() + start_; }
  void erase() { std::memset(data(), 0xEE, bytes_); }
  void assign(Guarded& other) { std::memcpy(data(), other.data(), bytes_); }

  /// Compares the guards too.
  bool equals(Guarded& other) {
    return std::memcmp(data() - line, other.data() - line, bytes_ + 2 * line) == 0;
  }

 private:
  static constexpr std::size_t line = 64;
  static constexpr std::byte guard{0xA5};
  std::size_t bytes_;
  std::vector<std::byte> storage_;
  std::size_t start_ = 0;
};

/// A page whose neighbours fault when touched.
class FencedPage {
 public:
  FencedPage() { protect(PROT_READ | PROT_WRITE); }
  FencedPage(const FencedPage&) = delete;
  FencedPage& operator=(const FencedPage&) = delete;
  ~FencedPage() { munmap(mapping_, 3 * bytes_); }

  void protect(int access) { ASSERT_EQ(mprotect(begin(), bytes_, access), 0); }
  std::byte* begin() { return static_cast<std::byte*>(mapping_) + bytes_; }
  std::byte* end() { return begin() + bytes_; }

 private:
  std::size_t bytes_ = sysconf(_SC_PAGESIZE);
  void* mapping_ = mmap(nullptr, 3 * bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
};

}  // namespace plait
