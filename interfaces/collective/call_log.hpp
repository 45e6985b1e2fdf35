#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "interfaces/collective/signature.hpp"

namespace plait {

/// The signatures of a rank's last collective calls. One thread at a time records; any may read.
class CallLog {
 public:
  static constexpr std::uint32_t length = 64;

  void record(const Signature& signature) {
    Entry& entry = entries_[signature.number % length];
    // A reader that sees either new field also sees the new number, and so discards what it read.
    entry.number.store(signature.number, std::memory_order_relaxed);
    entry.count.store(signature.count, std::memory_order_release);
    entry.form.store(signature.form, std::memory_order_release);
    latest_.store(signature.number, std::memory_order_release);
  }

  /// The number of the latest call; 0 before the first.
  [[nodiscard]] std::uint32_t latest() const { return latest_.load(std::memory_order_acquire); }

  /// Whether that call is still to come.
  [[nodiscard]] bool is_ahead(std::uint32_t number) const {
    return static_cast<std::int32_t>(number - latest()) > 0;
  }

  [[nodiscard]] std::optional<Signature> last() const { return find(latest()); }

  /// Nothing if that call has not been made yet, or is too long ago.
  [[nodiscard]] std::optional<Signature> find(std::uint32_t number) const {
    if (latest() - number >= length) return std::nullopt;
    const Entry& entry = entries_[number % length];
    const Signature signature{.count = entry.count.load(std::memory_order_acquire),
                              .number = number,
                              .form = entry.form.load(std::memory_order_acquire)};
    if (entry.number.load(std::memory_order_relaxed) != number) return std::nullopt;
    return signature;
  }

  /// Up to `count` of them, the oldest first.
  [[nodiscard]] std::vector<Signature> recent(std::uint32_t count = length) const {
    std::vector<Signature> calls;
    for (const std::uint32_t end = latest() + 1; count > 0; --count) {
      if (const auto call = find(end - count)) calls.push_back(*call);
    }
    return calls;
  }

 private:
  struct Entry {
    std::atomic<std::uint64_t> count = 0;
    std::atomic<std::uint32_t> number = 1U << 31U;  // As far as can be from the first calls.
    std::atomic<std::uint32_t> form = 0;
  };

  std::array<Entry, length> entries_;
  std::atomic<std::uint32_t> latest_ = 0;
};

}  // namespace plait
