#pragma once

#include <cstddef>
#include <memory>

namespace plait {

/// The host's memory that ranks on the same machine may read in place. Thread-safe.
class Heap {
 public:
  virtual ~Heap() = default;

  /// Zeroed pages, which outlive the heap's other owners.
  virtual std::shared_ptr<void> allocate(std::size_t bytes) = 0;

  /// The file behind the heap, and where in it `bytes` at `data` lie; -1 if they are not in it.
  [[nodiscard]] virtual int file() const = 0;
  [[nodiscard]] virtual std::ptrdiff_t offset_of(const void* data, std::size_t bytes) const = 0;
};

}  // namespace plait
