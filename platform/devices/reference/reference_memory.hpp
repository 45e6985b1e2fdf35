#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

namespace plait {

/// The reference device's memory. Its addresses lie in a range that faults when the host touches
/// it, and the bytes are kept elsewhere, each with a mark for whether anything has written it.
/// Addresses are handed out in turn, so those that are freed stay unused for as long as can be.
/// Thread-safe. It must be owned by a `shared_ptr`.
class ReferenceMemory : public std::enable_shared_from_this<ReferenceMemory> {
 public:
  static constexpr std::size_t capacity = std::size_t{64} << 30U;

  /// Bytes that the host can address.
  struct Bytes {
    std::byte* data = nullptr;
    std::size_t size = 0;
    /// For each byte, 1 if it has been written and 0 if not. Null for the host's own memory.
    std::uint8_t* written = nullptr;
    /// Keeps both, even if the allocation is freed meanwhile.
    std::shared_ptr<std::byte> owner = nullptr;

    [[nodiscard]] std::optional<std::size_t> first_unwritten() const;
    void mark_written() const;
  };

  ReferenceMemory();

  std::shared_ptr<void> allocate(std::size_t bytes);

  /// What lies behind `bytes` at `address`. An address of the host stands for itself. Throws an
  /// `invalid_argument` error if they are the device's, but not all in one live allocation.
  [[nodiscard]] Bytes resolve(const void* address, std::size_t bytes) const;

 private:
  struct Allocation {
    std::size_t bytes = 0;
    std::shared_ptr<std::byte> backing;  // The bytes, and then their marks.
  };

  [[nodiscard]] std::optional<std::size_t> find_gap(std::size_t from, std::size_t bytes) const;
  void free(std::size_t offset);

  std::shared_ptr<std::byte> addresses_;
  mutable std::mutex mutex_;
  std::map<std::size_t, Allocation> allocations_;  // By offset.
  std::size_t next_offset_ = 0;
};

}  // namespace plait
