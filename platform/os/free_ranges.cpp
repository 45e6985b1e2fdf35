#include "platform/os/free_ranges.hpp"

#include <new>

namespace plait {

std::optional<std::size_t> FreeRanges::take(std::size_t bytes) {
  const auto best = by_length_.lower_bound({bytes, 0});
  if (best == by_length_.end()) return std::nullopt;
  const auto [length, offset] = *best;
  erase(lengths_.find(offset));
  if (length > bytes) give(offset + bytes, length - bytes);
  return offset;
}

void FreeRanges::give(std::size_t offset, std::size_t bytes) noexcept {
  auto next = lengths_.lower_bound(offset);
  if (next != lengths_.end() && next->first == offset + bytes) {
    bytes += next->second;
    next = erase(next);
  }
  if (next != lengths_.begin()) {
    if (const auto before = std::prev(next); before->first + before->second == offset) {
      offset = before->first;
      bytes += before->second;
      erase(before);
    }
  }
  try {
    lengths_.emplace_hint(next, offset, bytes);
    by_length_.emplace(bytes, offset);
  } catch (const std::bad_alloc&) {
    lengths_.erase(offset);
  }
}

void FreeRanges::drop_below(std::size_t offset) noexcept {
  for (auto gap = lengths_.begin(); gap != lengths_.end() && gap->first < offset;) gap = erase(gap);
}

FreeRanges::Lengths::iterator FreeRanges::erase(Lengths::iterator gap) {
  by_length_.erase({gap->second, gap->first});
  return lengths_.erase(gap);
}

}  // namespace plait
