#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

namespace plait {

/// What a kernel's formulas gave for the last sizes, which the next launch most likely has too.
/// Any thread may use it, and none waits: a copy that meets a change counts as a miss.
class LastRegisters {
 public:
  explicit LastRegisters(std::size_t count) : values_(count) {}

  /// Whether they begin with these sizes. If not, `registers` may hold anything.
  bool recall(std::span<const std::int64_t> sizes, std::int64_t* registers) const {
    const std::uint64_t version = version_.load(std::memory_order_acquire);
    if (version == 0 || version % 2 != 0) return false;
    for (std::int64_t* to = registers; const auto& value : values_)
      *to++ = value.load(std::memory_order_acquire);
    return version_.load() == version && std::equal(sizes.begin(), sizes.end(), registers);
  }

  void keep(const std::int64_t* registers) {
    std::uint64_t version = version_.load();
    if (version % 2 != 0 || !version_.compare_exchange_strong(version, version + 1)) return;
    for (auto& value : values_) value.store(*registers++, std::memory_order_release);
    version_.store(version + 2, std::memory_order_release);
  }

 private:
  /// Odd during a change.
  std::atomic<std::uint64_t> version_ = 0;
  std::vector<std::atomic<std::int64_t>> values_;
};

}  // namespace plait
