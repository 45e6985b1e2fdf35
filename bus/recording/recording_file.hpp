#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "platform/os/fork.hpp"

namespace plait {

/// The file that one runtime records to. It replaces nothing but a recording, and that only with
/// its first message. A failure is an `Error` or a `std::system_error`.
class RecordingFile {
 public:
  /// If a process that still runs has recorded to `path`, it takes the next of `PATH-2`, `PATH-3`
  /// and so on. Only the user may read a new file.
  explicit RecordingFile(const std::string& path);

  void add(std::span<const std::byte> message);

 private:
  void begin();

  UninheritedSocket file_;
  bool is_regular_;
  /// 0 until it has begun.
  std::size_t bytes_ = 0;
};

}  // namespace plait
