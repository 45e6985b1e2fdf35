#pragma once

#include <cstdint>

namespace plait {

/// Tells which of this process's forks still have a child, or a child's child, with the memory that
/// it inherited. It needs no descriptor, process number or signal.
///
/// For fork number N, byte N of a file is locked through a new open file description, which only a
/// mapping holds. The child inherits that mapping, and the parent drops it. So the kernel ends the
/// lock when the last descendant exits or calls `exec`, whatever descriptors it has closed.
class Descendants {
 public:
  /// Nobody else locks this file, and it stays open for longer.
  explicit Descendants(int file) : file_(file) {}

  /// The number of the next fork.
  [[nodiscard]] std::int64_t next_fork() const { return next_fork_; }

  /// Around each fork that is to be counted. One that cannot be followed never seems to end.
  void before_fork() noexcept;
  void after_fork_in_parent() noexcept;

  /// Whether a descendant of the forks from `first` until before `end` is left.
  [[nodiscard]] bool any_left(std::int64_t first, std::int64_t end) const noexcept;

 private:
  int file_;
  std::int64_t next_fork_ = 0;
  std::int64_t unfollowed_ = -1;  // The last fork that has no lock.
  void* mapping_ = nullptr;
};

}  // namespace plait
