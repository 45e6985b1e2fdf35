#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <span>

namespace plait {

/// Contiguous bytes, appended at the back and taken from the front. It grows only when it must, and
/// starts over whenever it is empty, so that it keeps using the same, cached memory.
class ByteQueue {
 public:
  [[nodiscard]] std::size_t size() const { return end_ - begin_; }
  [[nodiscard]] bool empty() const { return end_ == begin_; }
  [[nodiscard]] std::span<const std::byte> bytes() const {
    return {memory_.get() + begin_, size()};
  }

  /// Room for `count` more, valid until the next call that is not const. It may move the contents.
  std::span<std::byte> room(std::size_t count) {
    if (capacity_ - end_ < count) make_room(count);
    return {memory_.get() + end_, count};
  }
  void grow(std::size_t count) { end_ += count; }

  void append(std::span<const std::byte> more) {
    std::ranges::copy(more, room(more.size()).begin());
    grow(more.size());
  }

  void drop(std::size_t count) {
    begin_ += count;
    if (begin_ == end_) begin_ = end_ = 0;
  }

 private:
  void make_room(std::size_t count) {
    const std::size_t kept = size();
    // With room for as much again as is kept, moving up never becomes most of the work.
    if (capacity_ >= (2 * kept) + count) {
      std::memmove(memory_.get(), memory_.get() + begin_, kept);
    } else {
      const std::size_t capacity = ((2 * kept) + count) / 4096 * 4096 + 8192;
      auto memory = std::make_unique_for_overwrite<std::byte[]>(capacity);
      std::ranges::copy(bytes(), memory.get());
      memory_ = std::move(memory);
      capacity_ = capacity;
    }
    begin_ = 0;
    end_ = kept;
  }

  std::unique_ptr<std::byte[]> memory_;
  std::size_t capacity_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace plait
