#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>

namespace plait::hccl {

/// Ranges of addresses that do not overlap. One thread at a time uses it.
class Ranges {
 public:
  [[nodiscard]] bool overlaps(const void* first, std::size_t bytes) const {
    const auto next = sizes_.lower_bound(number(first));
    return (next != sizes_.end() && next->first - number(first) < bytes) || holds(first, 1);
  }

  /// Whether one range has all these bytes.
  [[nodiscard]] bool holds(const void* first, std::size_t bytes) const {
    const auto next = sizes_.upper_bound(number(first));
    if (next == sizes_.begin()) return false;
    const auto [start, size] = *std::prev(next);
    const std::size_t offset = number(first) - start;
    return offset < size && bytes <= size - offset;
  }

  /// 0 unless a range starts there.
  [[nodiscard]] std::size_t size_at(const void* first) const {
    const auto found = sizes_.find(number(first));
    return found == sizes_.end() ? 0 : found->second;
  }

  void add(const void* first, std::size_t bytes) { sizes_.emplace(number(first), bytes); }

  /// Removes those that start among these bytes.
  void remove(const void* first, std::size_t bytes) {
    auto range = sizes_.lower_bound(number(first));
    while (range != sizes_.end() && range->first - number(first) < bytes)
      range = sizes_.erase(range);
  }

 private:
  static std::uintptr_t number(const void* address) {
    return reinterpret_cast<std::uintptr_t>(address);
  }

  std::map<std::uintptr_t, std::size_t> sizes_;
};

}  // namespace plait::hccl
