#pragma once

// A forked child has a runtime's memory but none of its threads. It must neither use what it
// inherited, nor tear it down, nor keep its parent's connections open. Fork handlers belong to the
// whole process, so this is the one place where Plait has state outside a runtime.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "interfaces/host/descriptor.hpp"

namespace plait {

/// Tells whether an object was made in this process or inherited, at the cost of one load.
class Birthplace {
 public:
  Birthplace();

  [[nodiscard]] bool is_here() const {
    return forks_before_ == forks.load(std::memory_order_relaxed);
  }

  /// How many forks lie between this process and the one that loaded Plait.
  static inline std::atomic<std::uint32_t> forks = 0;

 private:
  std::uint32_t forks_before_ = forks.load();
};

/// Lets go of an inherited object without destroying it.
template <class Owner>
void leave_to_parent(Owner owner) {
  alignas(Owner) std::byte grave[sizeof(Owner)];
  std::construct_at(reinterpret_cast<Owner*>(grave), std::move(owner));
}

/// A socket that every forked child closes at once, so that it ends when this process does.
class UninheritedSocket {
 public:
  /// `open` returns a descriptor or -1. No fork can come between that and its being known here.
  explicit UninheritedSocket(const std::function<int()>& open);
  UninheritedSocket(UninheritedSocket&& other) noexcept = default;
  ~UninheritedSocket();

  [[nodiscard]] int get() const { return socket_.get(); }
  explicit operator bool() const { return static_cast<bool>(socket_); }

 private:
  Descriptor socket_;
};

}  // namespace plait
