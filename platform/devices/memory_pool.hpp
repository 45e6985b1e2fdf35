#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace plait {

/// Memory that runs borrow. It holds as many blocks as were ever borrowed at once, each about as
/// large as the largest need. Thread-safe.
class MemoryPool {
 public:
  struct Block {
    std::shared_ptr<void> memory;
    std::size_t bytes = 0;

    [[nodiscard]] std::byte* data() const { return static_cast<std::byte*>(memory.get()); }
  };

  explicit MemoryPool(std::function<std::shared_ptr<void>(std::size_t)> allocate)
      : allocate_(std::move(allocate)) {}

  /// At least so many bytes. It allocates nothing if a block that is large enough was given back.
  Block take(std::size_t bytes);
  /// Leaves the block empty.
  void give_back(Block& block) noexcept;
  /// Frees what is not borrowed.
  void trim();

 private:
  std::function<std::shared_ptr<void>(std::size_t)> allocate_;
  std::mutex mutex_;
  std::vector<Block> free_;
};

}  // namespace plait
