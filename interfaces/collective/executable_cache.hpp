#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "interfaces/collective/executable.hpp"

namespace plait {

/// A group's prepared calls. When it is full, the one unused for longest goes.
class ExecutableCache {
 public:
  static constexpr std::size_t capacity = 128;

  struct Entry {
    std::uint64_t kind = 0;
    std::uint64_t least_bytes = 0;
    std::uint64_t most_bytes = 0;
    std::shared_ptr<Executable> executable;
    /// Shared, so that copying an entry allocates nothing.
    std::shared_ptr<const std::string> algorithm;
    std::uint64_t scratch_bytes = 0;
    std::uint64_t last_use = 0;

    [[nodiscard]] bool serves(std::uint64_t call_kind, std::uint64_t bytes) const {
      return kind == call_kind && bytes >= least_bytes && bytes <= most_bytes;
    }
  };

  /// The entry is valid until the next `add`.
  const Entry* find(std::uint64_t kind, std::uint64_t bytes) {
    if (latest_ != nullptr && latest_->serves(kind, bytes)) return latest_;
    const auto found = std::ranges::find_if(
        entries_, [&](const Entry& entry) { return entry.serves(kind, bytes); });
    return found == entries_.end() ? nullptr : &use(*found);
  }

  const Entry& add(Entry entry) {
    if (entries_.size() < capacity) return use(entries_.emplace_back(std::move(entry)));
    return use(*std::ranges::min_element(entries_, {}, &Entry::last_use) = std::move(entry));
  }

  /// The one last found or added, if any.
  [[nodiscard]] const Entry* latest() const { return latest_; }
  void forget_latest() { latest_ = nullptr; }

 private:
  Entry& use(Entry& entry) {
    entry.last_use = ++uses_;
    latest_ = &entry;
    return entry;
  }

  Entry* latest_ = nullptr;
  std::vector<Entry> entries_;
  std::uint64_t uses_ = 0;
};

}  // namespace plait
