#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <optional>
#include <system_error>
#include <type_traits>
#include <utility>

namespace plait {

/// Carries at most one value from a forked child to its parent. Create it before the fork.
template <class T>
class ReportPipe {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  ReportPipe() {
    if (pipe2(ends_.data(), O_CLOEXEC) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot create a pipe");
    }
  }
  ReportPipe(const ReportPipe&) = delete;
  ReportPipe& operator=(const ReportPipe&) = delete;
  ~ReportPipe() {
    for (const int end : ends_) {
      if (end >= 0) close(end);
    }
  }

  /// In the child. A failure means that nobody is left to tell.
  void send(const T& value) const {
    [[maybe_unused]] const ssize_t written = write(ends_[1], &value, sizeof value);
  }

  /// In the parent: the value, or nothing once the child has exited or run another program.
  std::optional<T> receive() {
    close(std::exchange(ends_[1], -1));
    T value{};
    if (read(ends_[0], &value, sizeof value) != sizeof value) return std::nullopt;
    return value;
  }

 private:
  std::array<int, 2> ends_{};
};

}  // namespace plait
