#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace plait {

/// Reads another process's private memory, through the kernel.
class ProcessMemory {
 public:
  /// A process's number means another process in another namespace, so the reader first makes sure
  /// that it finds a random `mark` where the process said that it would.
  struct Address {
    std::uint64_t process = 0;
    std::uint64_t mark_address = 0;
    std::uint64_t mark = 0;
  };

  /// This process's. The mark must stay where it is.
  static Address address_with(const std::uint64_t& mark);

  /// Unless it `may_ask` the system, every read fails.
  explicit ProcessMemory(const Address& address, bool may_ask = true)
      : address_(address), may_ask_(may_ask) {}

  /// False if the system refuses, as Yama, seccomp and sandboxes may, or the memory is not there.
  bool read(std::uint64_t from, std::span<std::byte> to);

 private:
  Address address_;
  bool may_ask_;
  bool found_mark_ = false;
};

}  // namespace plait
