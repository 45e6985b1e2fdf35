#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace plait::fuzz {

/// A fuzzer's bytes as a series of choices. Past the end, each is zero.
class Script {
 public:
  explicit Script(std::string_view bytes) : rest_(bytes) {}

  [[nodiscard]] bool ended() const { return rest_.empty(); }

  unsigned below(unsigned limit) {
    const std::string_view byte = take(1);
    return byte.empty() ? 0 : static_cast<unsigned char>(byte[0]) % limit;
  }

  /// Any number, but mostly a small one or one near a power of two.
  std::uint64_t number() {
    const std::uint64_t form = below(256);
    if (form < 128) return form;
    if (form < 192) return (std::uint64_t{1} << (form - 128)) + below(5) - 2;
    if (form < 224) return 191 - form;
    std::uint64_t value = 0;
    for (const char byte : take((form % 8) + 1))
      value = value << 8U | static_cast<unsigned char>(byte);
    return value;
  }

  std::string_view text() { return take(below(256)); }

 private:
  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view rest_;
};

}  // namespace plait::fuzz
